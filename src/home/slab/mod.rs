//! The home of most blocks: slots of equal size, in bags behind a pool of caches.

pub(crate) mod bag;
mod cache;
mod policy;
pub(crate) mod quick;

use bag::{Bags, Spot};
pub(crate) use cache::{Cache, Caches, Loaded, PrivateMagazine, Turn};
pub(crate) use policy::Policy;

use super::{Caller, Home};
use crate::block::{Claim, Lookup, Request, Resize};
use crate::config::Class;
use crate::report::{Failure, Violation};
use crate::space::{Entry, Space};
use crate::stats::{ClassStats, Stats};
use crate::sys::lock::Fork;

/// Growing blocks from this size on get mappings.
const GROWN_BLOCK: usize = 64 << 10;

/// A class whose candidates take more than this is given up once address space has run out.
const COSTLY_CANDIDATES: usize = 2 << 20;

pub(crate) struct Slab {
    space: &'static Space,
    pub(crate) caches: &'static Caches,
    /// The caches, unless a mode has set another before the first call.
    pub(crate) policy: &'static dyn Policy,
}

impl Slab {
    pub(crate) fn new(space: &'static Space) -> Option<Self> {
        let caches: &'static Caches = space.keep(Caches::new(Bags::new(space)?)?)?;
        Some(Self { space, caches, policy: caches })
    }

    /// Counts an allocation that the quick way did not serve, and returns whether it is a sample.
    pub(crate) fn takes_sample(&self, caller: &mut Caller, request: Request) -> bool {
        let settings = &self.space.config.settings;
        match self.space.config.classes.choose(request, settings) {
            Some(class) => self.policy.takes_sample(caller, class),
            None => self.space.random().below(settings.sample_rate()) == 0,
        }
    }

    /// Whether a block of `class` should get a mapping instead.
    fn prefers_mapping(&self, request: Request, class: &Class) -> bool {
        // A growing block is copied and leaves a resident slot behind in every class that it passes.
        let would_move_often = request.is_growing() && request.size >= GROWN_BLOCK;
        // At a limit on address space, such classes would keep taking it from each other.
        let would_thrash = usize::from(class.candidates) * class.slot() > COSTLY_CANDIDATES
            && self.space.ledger.given_up() != 0;
        (would_thrash || would_move_often && self.space.guards.has_budget()) && !self.policy.needs_slots()
    }

    /// A sub-bag may have lost its addresses since the heap routed the call here.
    fn spot(&self, address: usize) -> Result<Spot, Violation> {
        Spot::at(self.space, address).ok_or(Violation::ForeignFree { pointer: address })
    }
}

impl Home for Slab {
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<Option<usize>, Failure> {
        let class = self.space.config.classes.choose(request, &self.space.config.settings);
        let Some(class) = class.filter(|class| !self.prefers_mapping(request, class)) else {
            return Ok(None);
        };
        // Only allocations check other blocks: an overflow that a `free` reports must be that of its own.
        if self.policy.take_turn(caller, class)? {
            self.caches.bags.patrol_live()?;
        }
        // SAFETY: the class was chosen for the request.
        unsafe { self.policy.allocate(caller, class, request) }.map(Some)
    }

    fn free(&self, caller: &mut Caller, _: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        let spot = self.spot(address)?;
        // SAFETY: the slot and the class are those of one spot.
        unsafe { self.policy.accept(caller, spot.class(), spot.free(claim)?) };
        self.policy.take_turn(caller, spot.class()).map(drop)
    }

    fn try_resize(
        &self,
        _: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        self.spot(address)?.try_resize(claim, request)
    }

    #[inline(always)]
    fn look_up(&self, _: Entry, address: usize) -> Lookup {
        Spot::at(self.space, address).map_or(Lookup::Foreign, Spot::look_up)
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
        self.policy.count(stats);
    }

    fn hold_locks(&self, fork: Fork) {
        self.policy.hold_locks(fork);
        self.caches.bags.hold_locks(fork);
    }

    fn trim(&self, caller: &mut Caller) -> Result<bool, Violation> {
        self.policy.trim(caller)?;
        self.caches.bags.trim()
    }

    /// Empty sub-bags go first. Only if those are too few do the magazines give up their slots, and so their delay.
    fn give_up_addresses(&self, caller: &mut Caller, wanted: usize) -> Result<usize, Violation> {
        let unmap = |bytes| self.caches.bags.unmap_empty(bytes);
        let given = unmap(wanted)?;
        if given >= wanted {
            return Ok(given);
        }
        self.policy.drain(caller);
        Ok(given + unmap(wanted - given)?)
    }
}
