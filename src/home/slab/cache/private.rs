//! A magazine that draws from a private lane, so that no other magazine ever holds its slots.

use core::cell::UnsafeCell;

use super::magazine::{Magazine, Supply};
use super::{PURGEABLE_SLOT, Turn};
use crate::block::{Claim, Request};
use crate::config::Class;
use crate::home::slab::bag::{Bags, Lane, PrivateLane, SlotOps, Vacated};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Entry;
use crate::sys::arch::Cpu;

/// What the quick way reads of it, the lane's label included, fits one cache line.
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
    /// # Safety
    /// `ops` is of the magazine's class, which was chosen for the request.
    #[inline(always)]
    pub(crate) unsafe fn try_allocate<C: Cpu>(
        self,
        ops: SlotOps<C>,
        request: Request,
        turn: &mut Turn,
    ) -> Option<usize> {
        debug_assert!(ops.class.id == self.supply.class.id);
        // SAFETY: passed on to the caller.
        unsafe { self.magazine.try_allocate(ops, request, turn, None) }
    }

    /// # Safety
    /// The magazine's class was chosen for the request.
    pub(crate) unsafe fn allocate(self, request: Request, random: &mut Random) -> Result<usize, Failure> {
        // SAFETY: passed on to the caller.
        unsafe { self.magazine.allocate(self.supply, request, random) }
    }

    /// # Safety
    /// `ops` is of the magazine's class. `entry` is what the map has for `address`, and is of the lane.
    #[inline(always)]
    pub(crate) unsafe fn try_free<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        debug_assert!(ops.class.id == self.supply.class.id);
        // SAFETY: passed on to the caller.
        unsafe { self.magazine.try_free(ops, entry, address, claim, ()) }
    }

    /// # Safety
    /// The slot is of the lane.
    pub(crate) unsafe fn accept(self, slot: Vacated) {
        // SAFETY: a lane has one class.
        unsafe { self.magazine.accept(self.supply, slot, ()) };
    }

    pub(crate) fn patrol(&mut self) -> Result<(), Violation> {
        self.magazine.patrol(self.supply)
    }

    /// Whether its slots are big enough to be purged where they are.
    #[inline(always)]
    pub(crate) fn is_purgeable(&self) -> bool {
        self.supply.class.slot() >= PURGEABLE_SLOT
    }

    /// Gives up what it can spare, without shortening any delay.
    pub(crate) fn trim(self) -> Result<(), Violation> {
        self.magazine.keep_spares(self.supply, 0);
        if self.is_purgeable() { self.magazine.purge(self.supply) } else { Ok(()) }
    }

    pub(crate) fn drain(self) {
        self.magazine.drain(self.supply);
    }
}
