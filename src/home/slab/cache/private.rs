//! A magazine that draws from a private lane, so that no other magazine ever holds its slots.

use core::cell::UnsafeCell;

use super::magazine::{Magazine, Supply};
use super::{Cache, PURGEABLE_SLOT, SLOW_CALL};
use crate::block::{Claim, Request};
use crate::config::Class;
use crate::home::slab::bag::{Bags, Lane, PrivateLane, Slot, SlotOps};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Entry;
use crate::sys::arch::Cpu;

/// What a fast path reads of it, the lane's label included, fits one cache line.
#[repr(C)]
pub(crate) struct PrivateMagazine {
    magazine: UnsafeCell<Magazine>,
    lane: PrivateLane,
}

/// The right to use a [`PrivateMagazine`], with its class.
pub(crate) struct Loaded<'a> {
    magazine: &'a mut Magazine,
    supply: Supply<'a>,
}

impl PrivateMagazine {
    /// Where the one that holds `lane` would start.
    #[inline(always)]
    pub(crate) fn address_around(lane: &'static PrivateLane) -> usize {
        core::ptr::from_ref(lane) as usize - core::mem::offset_of!(Self, lane)
    }

    /// # Safety
    /// `place` holds zero bytes, and is this value's for good.
    pub(crate) unsafe fn open(place: *mut Self, bags: &Bags, class: &Class, label: usize) {
        // SAFETY: passed on to the caller. Zero bytes are an empty magazine and lane.
        unsafe { bags.open_lane(class, &mut (*place).lane, label) };
    }

    /// # Safety
    /// `class` is the one it was opened for, and nothing else uses the magazine while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn load<'a>(&'static self, bags: &'a Bags, class: &'static Class) -> Loaded<'a> {
        // SAFETY: passed on to the caller.
        let magazine = unsafe { &mut *self.magazine.get() };
        Loaded { magazine, supply: Supply { bags, class, lane: Lane::Private(&self.lane) } }
    }
}

impl Loaded<'_> {
    /// Allocates on the thread's turn, unless anything is unusual.
    ///
    /// # Safety
    /// With `PLAIN`, the class is plain and the request is not over-aligned.
    #[inline(always)]
    pub(crate) unsafe fn try_allocate<const PLAIN: bool, C: Cpu>(
        self,
        cache: &mut Cache,
        ops: SlotOps<C>,
        request: Request,
    ) -> Option<usize> {
        cache.count_allocation().then_some(())?;
        if PLAIN {
            // SAFETY: passed on to the caller.
            return unsafe { self.magazine.allocate_plain(ops, request, &mut cache.random, None) };
        }
        self.magazine.uses = 1;
        self.magazine.allocate_any(ops, request, &mut cache.random, None)
    }

    pub(crate) fn allocate(self, request: Request, random: &mut Random) -> Result<usize, Failure> {
        self.magazine.uses = 1;
        self.magazine.serve(self.supply, request, random)
    }

    /// Frees a block in one of the lane's sub-bags, unless anything is unusual.
    #[inline(always)]
    pub(crate) fn try_free<const PLAIN: bool, C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        if PLAIN {
            self.magazine.free_plain(ops, entry, address, claim)
        } else {
            self.magazine.free(ops, entry, address, claim)
        }
    }

    /// Queues a slot of the lane that has just been vacated, with whatever flushing that takes.
    pub(crate) fn accept(self, slot: Slot) {
        self.magazine.accept(self.supply, slot);
    }

    pub(crate) fn patrol(&mut self, visit: usize) -> Result<(), Violation> {
        self.magazine.patrol(
            self.supply,
            visit,
            if self.supply.class.neighbours == 0 { 0 } else { super::STEPS },
        )
    }

    /// Whether its slots are big enough to be purged where they are.
    pub(crate) fn is_purgeable(&self) -> bool {
        self.supply.class.slot() >= PURGEABLE_SLOT
    }

    /// Whether a purgeable magazine has allocated since the last call.
    pub(crate) fn was_used(&mut self) -> bool {
        core::mem::take(&mut self.magazine.uses) != 0
    }

    /// Gives up what it can spare, without shortening any delay.
    pub(crate) fn trim(self) -> Result<(), Violation> {
        self.magazine.drop_spares(self.supply);
        if self.is_purgeable() { self.magazine.purge(self.supply) } else { Ok(()) }
    }

    pub(crate) fn drain(self) {
        self.magazine.drain(self.supply);
    }
}

impl Cache {
    /// Counts a slow call against the thread's turn, and lends its generator.
    pub(crate) fn slow_call(&mut self) -> &mut Random {
        self.shorten_turn(SLOW_CALL);
        &mut self.random
    }
}
