//! Allocate, free and resize in full: the one place that routes between the parts.
//!
//! A heap is an ordinary value. It prints nothing: a heap bug comes back as an error, with no lock held.

#[cfg(all(test, not(loom)))]
mod corners;
#[cfg(any(test, fuzzing))]
pub(crate) mod model;
#[cfg(all(test, loom))]
mod races;
#[cfg(test)]
mod tests;

use crate::bag::{Bags, Warden};
use crate::block::{Claim, Request, Resize, Sighting};
use crate::cache::{Cache, Caches};
use crate::config::{ClassId, Config};
use crate::fuzz::Arena;
use crate::large::Large;
use crate::options::{Profile, Settings};
use crate::report::{Failure, Violation};
use crate::retention::Retention;
use crate::space::{Owner, Space};
use crate::sys::lock::Fork;
use crate::sys::pages::{Pages, align_up};
use crate::trap::Trap;
use crate::typed::{Context, Typed};

pub(crate) struct Heap {
    pub(crate) config: &'static Config,
    pub(crate) space: &'static Space,
    pub(crate) caches: Caches,
    pub(crate) large: Large,
    /// Under `profile=fuzz`, where all blocks come from.
    pub(crate) fuzz: Option<&'static Arena>,
    /// Under `profile=trap`, or with `trap_sample`.
    pub(crate) trap: Option<&'static Trap>,
    pub(crate) typed: Option<&'static Typed>,
    retention: Retention,
}

impl Heap {
    /// A heap lives for good, in its own metadata.
    pub(crate) fn new(settings: Settings) -> Option<&'static Self> {
        let space = Space::new(settings)?;
        let caches = Caches::new(Bags::new(space)?)?;
        let heap = Self {
            config: space.config,
            space,
            caches,
            large: Large::new(space),
            fuzz: Arena::new(space)?,
            trap: if Trap::is_wanted(&space.config.settings) { Some(Trap::new(space)?) } else { None },
            typed: None,
            retention: Retention::default(),
        };
        let heap = space.keep(heap)?;
        if heap.config.settings.profile == Profile::Typed {
            heap.typed = Some(Typed::new(&heap.caches.bags)?);
        }
        Some(heap)
    }

    /// Whether threads may try their caches before they come here.
    pub(crate) fn has_fast_path(&self) -> bool {
        let has_mode = self.fuzz.is_some() || self.typed.is_some() || Trap::takes_all(&self.config.settings);
        !has_mode && self.config.cpu.native().is_some()
    }

    #[cfg(test)]
    pub(crate) fn allocate(&self, cache: Option<&mut Cache>, request: Request) -> Result<usize, Failure> {
        self.allocate_in(cache, request, Context::UNKNOWN)
    }

    pub(crate) fn allocate_in(
        &self,
        mut cache: Option<&mut Cache>,
        request: Request,
        context: Context,
    ) -> Result<usize, Failure> {
        if let Some(outcome) = self.fuzz.and_then(|fuzz| fuzz.allocate(request)) {
            return outcome;
        }
        if !request.is_possible() {
            return Err(Failure::OutOfMemory);
        }
        if let Some(trap) = self.trap
            && trap.wants(cache.as_deref_mut(), request, self.has_fast_path())
            && let Some(address) = trap.allocate(request)?
        {
            return Ok(address);
        }
        self.keep_house(cache.as_deref_mut())?;
        match self.route(cache.as_deref_mut(), request, context) {
            Err(Failure::OutOfMemory) if self.could_reclaim_for(request) => {
                self.reclaim(cache.as_deref_mut())?;
                self.route(cache, request, context)
            }
            outcome => outcome,
        }
    }

    fn route(&self, cache: Option<&mut Cache>, request: Request, context: Context) -> Result<usize, Failure> {
        let Some(class) = self.config.classes.choose(request, &self.config.settings) else {
            return self.allocate_large(request);
        };
        // A mapping's addresses would not stay with one context.
        if self.typed.is_none() && self.retention.prefers_mapping(request) {
            match self.allocate_large(request) {
                Err(Failure::OutOfMemory) => {}
                outcome => return outcome,
            }
        }
        self.retention.before_growth(&self.caches, 0)?;
        match self.typed {
            Some(typed) => typed.allocate(cache, context, class, request),
            None => self.caches.allocate(cache, class, request),
        }
    }

    fn allocate_large(&self, request: Request) -> Result<usize, Failure> {
        // A request beyond the heap's size may be for addresses only, or may fail.
        self.retention.before_growth(&self.caches, request.size.min(self.space.ledger.idle()))?;
        self.large.allocate(request)
    }

    pub(crate) fn free(
        &self,
        mut cache: Option<&mut Cache>,
        address: usize,
        claim: Claim,
    ) -> Result<(), Violation> {
        let owner = self.space.map.owner(address);
        match owner.class() {
            ClassId::NONE => return Err(Violation::ForeignFree { pointer: address }),
            ClassId::FUZZ => return self.fuzz.map_or(Ok(()), |fuzz| fuzz.free(address, claim)),
            ClassId::TRAP => return self.trap.map_or(Ok(()), |trap| trap.free(address, claim)),
            ClassId::LARGE => self.large.free(owner, address, claim)?,
            _ => {
                let warden = self.warden(owner);
                let slot = warden.free(owner, address, claim)?;
                match self.typed {
                    Some(typed) => typed.accept(cache.as_deref_mut(), owner, warden.class, slot),
                    None => self.caches.accept(cache.as_deref_mut(), warden.class, slot),
                }
            }
        }
        self.retention.after_free(&self.caches)?;
        self.keep_house(cache)
    }

    /// Resizes a block where it is, or says that it must move. A violation changes nothing.
    pub(crate) fn try_resize(
        &self,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        let owner = self.space.map.owner(address);
        match owner.class() {
            ClassId::NONE => Err(Violation::ForeignFree { pointer: address }),
            ClassId::FUZZ => Arena::try_resize(self.space, address, claim),
            ClassId::TRAP => {
                self.trap.ok_or(Violation::ForeignFree { pointer: address })?.try_resize(address, claim)
            }
            ClassId::LARGE => self.large.try_resize(owner, address, claim, request),
            _ => self.warden(owner).try_resize(owner, address, claim, request),
        }
    }

    /// Copies the contents of a block that is about to be freed to one that is new.
    ///
    /// # Safety
    /// Both blocks are the caller's, and have `len` bytes.
    pub(crate) unsafe fn transfer(&self, from: usize, to: usize, len: usize) {
        let is_large = |address| self.space.map.owner(address).class() == ClassId::LARGE;
        // SAFETY: passed on to the caller. New large blocks are zero.
        unsafe {
            if is_large(to) {
                self.large.transfer(from, to, len, is_large(from));
            } else {
                (to as *mut u8).copy_from_nonoverlapping(from as *const u8, len);
            }
        }
    }

    /// What lies at any address. Takes no lock, and reads metadata only.
    #[inline(always)]
    pub(crate) fn sight(&self, address: usize) -> Sighting {
        let owner = self.space.map.owner(address);
        match owner.class() {
            ClassId::NONE => Sighting::Foreign,
            ClassId::FUZZ => Arena::sight(owner, address),
            ClassId::TRAP => Trap::sight(owner, address),
            ClassId::LARGE => Large::sight(owner),
            _ => self.warden(owner).sight(owner, address),
        }
    }

    #[inline]
    fn warden(&self, owner: Owner) -> Warden {
        Warden::of(self.config, self.config.classes.get(owner.class()))
    }

    fn keep_house(&self, cache: Option<&mut Cache>) -> Result<(), Violation> {
        if let Some(cache) = cache
            && self.caches.take_turn(cache)?
        {
            self.typed.map_or(Ok(()), |typed| typed.tend(cache))?;
            self.retention.age(&self.caches)
        } else {
            Ok(())
        }
    }

    /// A hopeless request must not cost the quarantine, or let addresses change their class.
    fn could_reclaim_for(&self, request: Request) -> bool {
        let unused = self.space.mapped().saturating_sub(self.space.ledger.held());
        let beyond = (request.size + request.align()).saturating_sub(unused);
        beyond == 0 || Pages::could_map(align_up(beyond, self.config.page))
    }

    /// Gives up all the address space that holds no block.
    #[cold]
    fn reclaim(&self, mut cache: Option<&mut Cache>) -> Result<(), Violation> {
        self.trap.map_or(Ok(()), Trap::give_up_addresses)?;
        self.large.shrink_quarantine(0);
        self.typed.inspect(|typed| typed.drain(cache.as_deref_mut()));
        self.caches.drain(cache);
        self.caches.bags.purge_down_to(0)?;
        self.caches.bags.unmap_empty();
        self.space.drain_pool();
        Ok(())
    }

    /// Gives free memory back now, and returns whether there was any.
    pub(crate) fn trim(&self, mut cache: Option<&mut Cache>) -> Result<bool, Violation> {
        self.typed.map_or(Ok(()), |typed| typed.trim(cache.as_deref_mut()))?;
        self.caches.trim(cache)?;
        let had_idle = self.trap.is_some_and(Trap::trim) | (self.space.ledger.idle() > 0);
        let had_idle = self.fuzz.is_some_and(Arena::trim) | had_idle;
        self.caches.bags.purge_down_to(0).map(|()| had_idle)
    }

    /// Checks every canary, all padding and every freed slot, while other threads go on.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        self.caches.bags.verify(found);
        self.large.verify(found);
        self.fuzz.into_iter().for_each(|fuzz| fuzz.verify(found));
        self.trap.into_iter().for_each(|trap| trap.verify(found));
    }

    /// Takes or releases every lock, outermost first.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        self.fuzz.into_iter().for_each(|fuzz| fuzz.hold_locks(fork));
        self.trap.into_iter().for_each(|trap| trap.hold_locks(fork));
        self.retention.hold_locks(fork);
        self.typed.inspect(|typed| typed.hold_locks(fork));
        self.caches.hold_locks(fork);
        self.large.hold_locks(fork);
        self.space.hold_locks(fork);
    }
}
