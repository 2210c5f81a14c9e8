//! One thread's cache, and the fast path through it: no lock, no call, no report.
//!
//! Whatever is unusual makes these methods give up with no slot changed, and the heap then starts over.

use super::Lease;
use super::class_set::ClassSet;
use super::magazine::Magazine;
use crate::block::{Claim, Request, Resize};
use crate::config::{ClassId, Config};
use crate::home::slab::bag::SlotOps;
use crate::secret::{Dice, Random};
use crate::space::{Map, Space};
use crate::sys::arch::{self, Cpu, SHORTEST};

/// Allocations between a thread's turns of housekeeping, each of which replaces its generator.
pub(crate) const TURN: i32 = 1024;

#[repr(align(64))]
struct Line {
    magazine: Magazine,
    /// The next slot is drawn one allocation early, so that it can be fetched. Valid from the grant on.
    ahead: Dice,
}

const _: () = assert!(size_of::<Line>() == 64);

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
    /// Under `typed`: zero, or the address of the bins that go with this cache.
    pub(crate) bins: usize,
    /// The index of the class that was patrolled last.
    pub(super) patrolled: usize,
    /// How often the patrol has been through all classes.
    pub(super) rounds: usize,
    /// The turns that its thread has taken.
    pub(super) turns: u32,
    /// Its thread is among the few that keep their leases.
    pub(super) is_exclusive: bool,
    /// The classes whose magazines it has earned, and the bytes that those can hold.
    pub(super) granted: ClassSet,
    pub(super) held: usize,
    pub(super) next_idle: Option<&'static mut Cache>,
    magazines: [Line; ClassId::COUNT],
}

impl Cache {
    /// Makes a cache, and returns its lease.
    pub(super) fn with_lease(space: &Space, older: Option<&'static Lease>) -> Option<&'static Lease> {
        let lease = space.metadata_bytes(size_of::<Lease>() + size_of::<Self>())? as *mut Lease;
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are valid for the other fields.
        unsafe {
            lease.write(Lease::after(older));
            let cache = (*lease).cache();
            (&raw mut (*cache).random).write(space.random());
            (&raw mut (*cache).config).write(space.config);
            (&raw mut (*cache).map).write(space.map);
            Some(&*lease)
        }
    }

    /// The magazine of a class, and the generator to use with it.
    #[inline(always)]
    pub(super) fn magazine(&mut self, id: ClassId) -> (&mut Magazine, &mut Random) {
        (&mut self.magazines[id.index()].magazine, &mut self.random)
    }

    /// Makes the early draw for a magazine anew.
    pub(super) fn redraw(&mut self, id: ClassId) {
        self.magazines[id.index()].ahead = self.random.roll().0;
    }

    /// Replaces the generator and all that was drawn from it, so that a forked child shares no choice.
    pub(super) fn reseed(&mut self, random: Random) {
        self.random = random;
        for id in self.granted.clone() {
            self.redraw(id);
        }
    }

    /// Returns whether the turn goes on.
    #[inline(always)]
    pub(super) fn count_allocation(&mut self) -> bool {
        self.countdown -= 1;
        self.countdown >= 0
    }

    #[inline(always)]
    fn ops<C: Cpu>(&self, cpu: C, id: ClassId) -> SlotOps<C> {
        SlotOps::new(cpu, self.config, self.config.classes.get(id))
    }

    #[inline(always)]
    pub(crate) fn allocate_plain(&mut self, cpu: impl Cpu, request: Request) -> Option<usize> {
        let id = self.config.classes.plain_for(request)?;
        self.count_allocation().then_some(())?;
        let (ops, Line { magazine, ahead }) = (self.ops(cpu, id), &mut self.magazines[id.index()]);
        // SAFETY: `plain_for` gives plain classes only, and none for an over-aligned request.
        unsafe { magazine.allocate_plain(ops, request, &mut self.random, Some(ahead)) }
    }

    /// Follows [`Self::allocate_plain`], which has counted the request if it has a plain class.
    #[inline(always)]
    pub(crate) fn allocate(&mut self, cpu: impl Cpu, request: Request) -> Option<usize> {
        let class = self.config.classes.choose(request, &self.config.settings)?;
        self.countdown -= i32::from(self.config.classes.plain_for(request).is_none());
        (self.countdown >= 0).then_some(())?;
        let Line { magazine, ahead } = &mut self.magazines[class.id.index()];
        magazine.allocate_any(SlotOps::new(cpu, self.config, class), request, &mut self.random, Some(ahead))
    }

    #[inline(always)]
    pub(crate) fn free_plain(&mut self, cpu: impl Cpu, address: usize, claim: Claim) -> Option<()> {
        // The block's first bytes and the one before them arrive while its word does.
        arch::prefetch(address.wrapping_sub(1));
        arch::prefetch(address.wrapping_add(SHORTEST));
        let entry = self.map.entry(address);
        let ops = self.ops(cpu, entry.class());
        self.magazines[entry.class().index()].magazine.free_plain(ops, entry, address, claim)
    }

    /// Only size classes have magazines that are not empty, so any other owner gives up.
    #[inline(always)]
    pub(crate) fn free(&mut self, cpu: impl Cpu, address: usize, claim: Claim) -> Option<()> {
        let entry = self.map.entry(address);
        let ops = self.ops(cpu, entry.class());
        self.magazines[entry.class().index()].magazine.free(ops, entry, address, claim)
    }

    #[inline(always)]
    pub(crate) fn resize(
        &self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Option<Resize> {
        let entry = self.map.entry(address);
        self.ops(cpu, entry.class()).quick_resize(entry, address, claim, request)
    }
}
