//! A lane is a set of sub-bags that magazines draw from.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use super::SubBag;
use super::list::Lists;
use crate::space::Entry;

/// Threads in different shared lanes draw from different sub-bags, so they share no cache lines.
pub(crate) const LANES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Shared(usize),
    Private(&'static PrivateLane),
}

impl PartialEq for Lane {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Shared(one), Self::Shared(other)) => one == other,
            (Self::Private(one), Self::Private(other)) => core::ptr::eq(one, other),
            _ => false,
        }
    }
}

/// A lane that keeps each sub-bag that is made for it, so that its slots always come back to it.
///
/// The cells belong to whoever holds the lock of the class's bag.
#[derive(Default)]
#[repr(C)]
pub(crate) struct PrivateLane {
    /// Whatever its opener wants to learn from a block's address.
    pub(crate) label: usize,
    pub(in super::super) lists: Lists,
    /// The size of all sub-bags made for it.
    pub(in super::super) bytes: Cell<usize>,
    /// The class's next older lane.
    pub(in super::super) older: Cell<Option<&'static Self>>,
    /// A sub-bag, and the index from which none of its slots was ever given out.
    pub(in super::super) unused: Cell<Option<(&'static SubBag, usize)>>,
}

// SAFETY: the cells are used under the bag's lock only.
unsafe impl Sync for PrivateLane {}

impl PrivateLane {
    /// Makes a sub-bag that has just been given addresses this lane's.
    pub(in super::super) fn adopt(&'static self, sub_bag: &SubBag) {
        self.bytes.set(self.bytes.get() + sub_bag.len);
        sub_bag.made_for.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
    }

    /// # Safety
    /// `entry` came from the map of a heap whose lanes are all private, and has a size class.
    #[inline(always)]
    pub(crate) unsafe fn of(entry: Entry) -> &'static Self {
        // SAFETY: the lane is noted before the map publishes the sub-bag, and lives for good.
        unsafe { &*SubBag::of(entry).made_for.load(Relaxed) }
    }
}
