//! One thread's cache, and the fast path through it: no lock, no call, no report.
//!
//! Whatever is unusual makes these methods give up with nothing changed, and the heap then starts over.

use super::magazine::Magazine;
use crate::bag::Warden;
use crate::block::{Claim, Request, Resize};
use crate::config::{ClassId, Config};
use crate::secret::Random;
use crate::space::{Map, Space};
use crate::sys::cpu::Cpu;

/// Allocations between a thread's turns of housekeeping, each of which replaces its generator.
pub(crate) const TURN: i32 = 1024;

#[repr(C)]
pub(crate) struct Cache {
    pub(super) random: Random,
    config: &'static Config,
    map: Map,
    /// Housekeeping is due once this is negative.
    pub(super) countdown: i32,
    /// Allocations from the end of the turn until the next sample, which may come first.
    pub(super) after_countdown: i64,
    pub(super) lane: usize,
    /// Under `typed`: zero, or the address of the pools that go with this cache.
    pub(crate) pools: usize,
    /// The index of the class that was patrolled last.
    pub(super) patrolled: usize,
    /// How often the patrol has been through all classes.
    pub(super) rounds: usize,
    pub(super) next_idle: Option<&'static mut Cache>,
    pub(super) magazines: [Magazine; ClassId::COUNT],
}

impl Cache {
    pub(super) fn new(space: &Space) -> Option<&'static mut Self> {
        let cache = space.metadata_bytes(size_of::<Self>())? as *mut Self;
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are valid for the other fields.
        unsafe {
            (&raw mut (*cache).random).write(space.random());
            (&raw mut (*cache).config).write(space.config);
            (&raw mut (*cache).map).write(space.map);
            Some(&mut *cache)
        }
    }

    #[inline(always)]
    fn allocate_from<C: Cpu>(&mut self, warden: Warden<C>, id: ClassId, request: Request) -> Option<usize> {
        self.countdown -= 1;
        if self.countdown < 0 {
            return None;
        }
        self.magazines[id.index()].allocate(warden, request, &mut self.random)
    }

    #[inline(always)]
    fn warden<C: Cpu>(&self, cpu: C, id: ClassId) -> Warden<C> {
        Warden::new(cpu, self.config, self.config.classes.get(id))
    }

    #[inline(always)]
    pub(crate) fn allocate_plain(&mut self, cpu: impl Cpu, request: Request) -> Option<usize> {
        let id = self.config.classes.plain_for(request)?;
        // SAFETY: `plain_for` gives plain classes only, and an empty magazine does not use the warden.
        let warden = unsafe { self.magazines[id.index()].as_plain(self.warden(cpu, id)) };
        self.allocate_from(warden, id, request)
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self, cpu: impl Cpu, request: Request) -> Option<usize> {
        let class = self.config.classes.choose(request, &self.config.settings)?;
        let warden = Warden::new(cpu, self.config, class);
        match warden.if_narrow() {
            Some(narrow) => self.allocate_from(narrow, class.id, request),
            None => self.allocate_from(warden, class.id, request),
        }
    }

    #[inline(always)]
    pub(crate) fn free_plain(&mut self, cpu: impl Cpu, address: usize, claim: Claim) -> Option<()> {
        let owner = self.map.owner(address);
        let warden = self.warden(cpu, owner.class());
        self.magazines[owner.class().index()].free_plain(warden, owner, address, claim)
    }

    /// Only size classes have magazines that are not empty, so any other owner gives up.
    #[inline(always)]
    pub(crate) fn free(&mut self, cpu: impl Cpu, address: usize, claim: Claim) -> Option<()> {
        let owner = self.map.owner(address);
        let warden = self.warden(cpu, owner.class());
        self.magazines[owner.class().index()].free(warden, owner, address, claim)
    }

    #[inline(always)]
    pub(crate) fn resize(
        &self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Option<Resize> {
        let owner = self.map.owner(address);
        self.warden(cpu, owner.class()).quick_resize(owner, address, claim, request)
    }
}
