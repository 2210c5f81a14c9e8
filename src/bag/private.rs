//! Lanes that share nothing: a sub-bag that is made for one stays in it, so its slots come back to it.
//!
//! Their sub-bags are still on their class's list, so sweeps, the patrol and purging cover them.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::Ordering::Relaxed;

use super::shelf::{LANES, List, Place};
use super::sub_bag::SubBag;
use super::word::State;
use super::{Bags, Slot, Stock, Warden};
use crate::config::Class;
use crate::space::Owner;

/// The cells belong to whoever holds the lock of the class's bag. All zero bytes are a lane not yet open.
#[repr(C)]
pub(crate) struct PrivateLane {
    /// Whatever its opener wants to learn from a block's address.
    pub(crate) label: usize,
    warm: UnsafeCell<List>,
    cold: UnsafeCell<List>,
    /// The size of all sub-bags made for it.
    bytes: Cell<usize>,
    /// The class's next older lane.
    pub(super) older: Cell<Option<&'static Self>>,
    /// For [`Bags::take_unused`]: a sub-bag, and the index from which none of its slots was given out.
    unused: Cell<Option<(&'static SubBag, usize)>>,
}

// SAFETY: the cells are used under the bag's lock only.
unsafe impl Sync for PrivateLane {}

impl PrivateLane {
    /// What names it wherever a lane is asked for: its address, which is beyond the shared lanes.
    pub(crate) fn number(&'static self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    pub(super) fn numbered(lane: usize) -> Option<&'static Self> {
        // SAFETY: only `number` makes such lanes.
        (lane >= LANES).then(|| unsafe { &*(lane as *const Self) })
    }

    pub(super) fn list(&self, place: Place) -> *mut List {
        if place == Place::Warm { self.warm.get() } else { self.cold.get() }
    }

    /// Makes a sub-bag that has just been given addresses this lane's.
    pub(super) fn adopt(&'static self, sub_bag: &SubBag) {
        self.bytes.set(self.bytes.get() + sub_bag.len);
        sub_bag.made_for.store(self.number(), Relaxed);
    }

    /// # Safety
    /// `owner` came from a typed heap's map, and has a size class. The lane is noted before the map
    /// publishes the sub-bag, is never changed, and lives for good.
    #[inline(always)]
    pub(crate) unsafe fn of(owner: Owner) -> &'static Self {
        // SAFETY: passed on to the caller.
        unsafe { &*(SubBag::of(owner).made_for.load(Relaxed) as *const Self) }
    }
}

impl Bags {
    /// Opens a lane for one class. Use it with [`Self::take`] or with [`Self::take_unused`], never both.
    ///
    /// # Safety
    /// `place` holds zero bytes, and is the lane's for good.
    pub(crate) unsafe fn open_lane(
        &self,
        class: &Class,
        place: *mut PrivateLane,
        label: usize,
    ) -> &'static PrivateLane {
        // SAFETY: passed on to the caller.
        let lane = unsafe {
            place.write(PrivateLane {
                label,
                warm: UnsafeCell::default(),
                cold: UnsafeCell::default(),
                bytes: Cell::new(0),
                older: Cell::new(None),
                unused: Cell::new(None),
            });
            &*place
        };
        let mut stock = self.bag(class).stock.lock();
        lane.older.set(stock.shelf.private.replace(lane));
        lane
    }

    /// A slot that was never given out before. One that is given back waits only to be purged.
    pub(crate) fn take_unused(&self, class: &'static Class, lane: &'static PrivateLane) -> Option<Slot> {
        let mut stock = self.bag(class).stock.lock();
        let next =
            |(sub_bag, from): (&'static SubBag, usize)| Some((sub_bag, sub_bag.cold.next_member(from)?));
        let (sub_bag, index) = match lane.unused.take().and_then(next) {
            Some(found) => found,
            None => next((self.grow(class, &mut stock, lane.number())?, 0))?,
        };
        sub_bag.cold.remove(index);
        stock.shelf.file(sub_bag, lane.number());
        lane.unused.set(Some((sub_bag, index + 1)));
        Some(sub_bag.slot(index))
    }
}

impl Stock {
    /// What the growth of `lane` goes by: the size of its class, or a private lane's own.
    pub(super) fn bytes_behind(&self, lane: usize) -> usize {
        PrivateLane::numbered(lane).map_or(self.bytes, |lane| lane.bytes.get())
    }
}

impl Warden {
    /// Whether a slot's last block is gone, and whoever freed it is done with the slot.
    pub(crate) fn is_vacated(self, slot: Slot) -> bool {
        self.cell(slot).load().state() == State::FREED
    }
}
