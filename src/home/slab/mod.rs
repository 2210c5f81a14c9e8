//! The home of most blocks: slots of equal size, in bags behind each thread's cache.
//!
//! `typed` is a policy of this home. It changes which free slot a block may take, and nothing else.

pub(crate) mod bag;
mod cache;
mod retention;
#[cfg(not(ravelin_without = "typed"))]
pub(crate) mod typed;

use bag::{Bags, CanaryPatrol, SlotOps};
pub(crate) use cache::{Cache, Caches, Lease};
use retention::Retention;

use super::{Caller, Home};
use crate::block::{Block, Claim, Lookup, Request, Resize};
use crate::config::Class;
use crate::options::Profile;
use crate::report::{Failure, Violation};
use crate::space::{Entry, Space};
use crate::stats::{ClassStats, Stats};
use crate::sys::arch::Cpu;
use crate::sys::lock::Fork;

/// Growing blocks from this size on get mappings.
const GROWN_BLOCK: usize = 64 << 10;

/// A class whose candidates take more than this is given up once address space has run out.
const COSTLY_CANDIDATES: usize = 2 << 20;

pub(crate) struct Slab {
    space: &'static Space,
    pub(crate) caches: &'static Caches,
    retention: Retention,
    canary_patrol: CanaryPatrol,
    #[cfg(not(ravelin_without = "typed"))]
    pub(crate) typed: Option<&'static typed::Typed>,
}

impl Slab {
    pub(crate) fn new(space: &'static Space) -> Option<Self> {
        let caches: &'static Caches = space.keep(Caches::new(Bags::new(space)?)?)?;
        Some(Self {
            space,
            caches,
            retention: Retention::default(),
            canary_patrol: CanaryPatrol::default(),
            #[cfg(not(ravelin_without = "typed"))]
            typed: typed::Typed::if_wanted(&caches.bags)?,
        })
    }

    #[inline]
    fn ops(&self, entry: Entry) -> SlotOps {
        self.caches.bags.ops(self.space.config.classes.get(entry.class()))
    }

    /// Resizes a block where it is or says that it must move, unless anything is unusual.
    #[inline(always)]
    pub(crate) fn quick_resize(
        &self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Option<Resize> {
        let (config, entry) = (self.space.config, self.space.map.entry(address));
        SlotOps::new(cpu, config, config.classes.get(entry.class()))
            .quick_resize(entry, address, claim, request)
    }

    /// Whether a block of `class` should get a mapping instead. Never under `typed`, since a mapping's
    /// addresses would not stay with one context.
    fn prefers_mapping(&self, request: Request, class: &Class) -> bool {
        // A growing block is copied and leaves a resident slot behind in every class that it passes.
        let would_move_often = request.is_growing() && request.size >= GROWN_BLOCK;
        // At a limit on address space, such classes would keep taking it from each other.
        let would_thrash = usize::from(class.candidates) * class.slot() > COSTLY_CANDIDATES
            && self.space.ledger.given_up() != 0;
        (would_thrash || would_move_often && self.space.guards.has_budget())
            && self.space.config.settings.profile != Profile::Typed
    }

    /// The bytes of the slot around `address`, and how many blocks it has held.
    pub(crate) fn slot_and_uses(&self, entry: Entry, address: usize) -> Option<(Block, usize)> {
        let ops = self.ops(entry);
        let slot = ops.locate(entry, address)?;
        Some((Block { start: slot.start(), size: ops.class.slot() }, ops.cell(slot).load().uses()))
    }

    fn after_free(&self, caller: &mut Caller<'_>) -> Result<(), Violation> {
        self.retention.after_free(self.caches)?;
        // With buckets, a turn needs an allocation's class.
        if self.space.config.settings.buckets > 1 { Ok(()) } else { self.keep_house(caller, None) }
    }

    /// Gives the caller its turn of patrolling and ageing, if that is due. It wants a block of `class`.
    fn keep_house(&self, caller: &mut Caller<'_>, class: Option<&Class>) -> Result<(), Violation> {
        let Some(cache) = caller.cache.as_deref_mut() else { return Ok(()) };
        if !self.caches.take_turn(cache)? {
            return Ok(());
        }
        if let Some(class) = class.filter(|_| self.space.config.settings.buckets > 1) {
            self.caches.patrol_other_buckets(cache, class)?;
        }
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            typed.tend(cache)?;
        }
        self.retention.age(self.caches)?;
        // An overflow that a `free` reports must be that of its own block.
        if class.is_some() { self.canary_patrol.advance(&self.caches.bags) } else { Ok(()) }
    }
}

impl Home for Slab {
    fn allocate(&self, caller: &mut Caller<'_>, request: Request) -> Result<Option<usize>, Failure> {
        let class = self.space.config.classes.choose(request, &self.space.config.settings);
        self.keep_house(caller, class)?;
        let cache = caller.cache.as_deref_mut();
        let Some(class) = class.filter(|class| !self.prefers_mapping(request, class)) else {
            // A request beyond the heap's size may be for addresses only, or may fail.
            self.retention.before_growth(self.caches, request.size.min(self.space.ledger.idle()))?;
            return Ok(None);
        };
        self.retention.before_growth(self.caches, 0)?;
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            return typed.allocate(cache, caller.context, class, request).map(Some);
        }
        self.caches.allocate(cache, class, request).map(Some)
    }

    fn free(
        &self,
        caller: &mut Caller<'_>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Result<(), Violation> {
        let (ops, cache) = (self.ops(entry), caller.cache.as_deref_mut());
        let slot = ops.free(entry, address, claim)?;
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            typed.accept(cache, entry, ops.class, slot);
            return self.after_free(caller);
        }
        self.caches.accept(cache, ops.class, slot);
        self.after_free(caller)
    }

    fn try_resize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        self.ops(entry).try_resize(entry, address, claim, request)
    }

    #[inline(always)]
    fn look_up(&self, entry: Entry, address: usize) -> Lookup {
        self.ops(entry).look_up(entry, address)
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        self.caches.bags.verify(found);
    }

    fn count(&self, stats: &mut Stats) {
        for class in self.space.config.classes.all() {
            let (live_blocks, live_bytes) = self.caches.bags.count_live(class);
            stats.classes.add(ClassStats { slot_size: class.slot(), live_blocks, live_bytes });
            stats.add_live(live_blocks, live_bytes);
        }
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            [stats.typed_pools, stats.typed_full_pools, stats.typed_merged_blocks] = typed.counts();
        }
    }

    fn hold_locks(&self, fork: Fork) {
        self.retention.hold_locks(fork);
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            typed.hold_locks(fork);
        }
        self.caches.hold_locks(fork);
    }

    fn trim(&self, caller: &mut Caller<'_>) -> Result<bool, Violation> {
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            typed.trim(caller.cache.as_deref_mut())?;
        }
        self.caches.trim(caller.cache.as_deref_mut())?;
        self.caches.bags.trim()
    }

    /// Empty sub-bags go first. Only if those are too few do the magazines give up their slots, and so their delay.
    fn give_up_addresses(&self, caller: &mut Caller<'_>, wanted: usize) -> Result<usize, Violation> {
        let unmap = |bytes| self.caches.bags.purge_down_to(0).map(|()| self.caches.bags.unmap_empty(bytes));
        let given = unmap(wanted)?;
        if given >= wanted {
            return Ok(given);
        }
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.typed {
            typed.drain(caller.cache.as_deref_mut());
        }
        self.caches.drain(caller.cache.as_deref_mut());
        Ok(given + unmap(wanted - given)?)
    }
}
