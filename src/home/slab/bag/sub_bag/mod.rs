//! A run of equal slots, and its metadata, which lies elsewhere.

mod lane;
mod list;

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicPtr;

pub(crate) use lane::{LANES, Lane, PrivateLane};
use list::Links;
pub(super) use list::{List, Lists};

use super::bitmap::Bitmap;
use super::word::Word;
use crate::config::Class;
use crate::space::{Entry, Extent, Owner, Space};
use crate::sys::pages::Pages;

/// Zero bytes before the first slot, so that the bytes before any block can be checked.
pub(super) const LEAD: usize = 64;

/// The header. A word for each slot follows it, and then the bits of the four bitmaps.
///
/// The cells belong to whoever holds the lock of the class's bag. The other fields never change.
#[repr(align(64))]
pub(super) struct SubBag {
    pub(super) class: &'static Class,
    pub(super) len: usize,
    pub(super) slots: usize,
    /// The class's next older sub-bag.
    pub(super) older: Option<&'static SubBag>,
    /// Empty while the addresses are given back.
    pub(super) extent: Cell<Extent>,
    /// The number of slots that over-provisioning left in use.
    pub(super) usable: Cell<usize>,
    /// Free slots that came back since the last purge, and so have memory behind them.
    pub(super) warm: Bitmap,
    /// Free slots that a purge had to leave, because their pages hold slots in use. They do not count as idle.
    pub(super) pinned: Bitmap,
    /// The pinned slots are worth another purge once no more than this many slots are in use.
    pub(super) unpin_at: Cell<usize>,
    /// Some pages hold only pinned slots, but were too few to be worth a call.
    pub(super) has_short_runs: Cell<bool>,
    /// Free slots whose memory the system may take at any time.
    pub(super) offered: Bitmap,
    /// The other free slots.
    pub(super) cold: Bitmap,
    /// The pages that were fetched last, since the last purge.
    pub(super) populated: Cell<Pages>,
    /// It was given a huge page, which no purge has broken up yet.
    pub(super) may_be_huge: Cell<bool>,
    /// A thread is releasing its pages without the lock. Meanwhile it is on no list, and gives out no slot.
    pub(super) is_withdrawn: Cell<bool>,
    pub(super) lane: Cell<Lane>,
    links: Links,
    /// Its private lane, if it has one. Unlike `lane`, this can be read without the lock.
    made_for: AtomicPtr<PrivateLane>,
}

// SAFETY: the cells are used under the bag's lock only.
unsafe impl Sync for SubBag {}

impl SubBag {
    /// Makes the metadata for `len` bytes of slots, without addresses yet, after the room for their notes.
    pub(super) fn new(
        space: &Space,
        class: &'static Class,
        len: usize,
        older: Option<&'static Self>,
        room_before: impl FnOnce(usize) -> usize,
    ) -> Option<&'static Self> {
        let slots = class.slot_size.slots_in(len - LEAD);
        // One more word, always blank, answers for addresses after the last slot.
        let bitmaps = Self::word_address(0, slots + 1, class.narrow).next_multiple_of(size_of::<u64>());
        let room = room_before(slots);
        let header = space.metadata_bytes(room + bitmaps + 4 * Bitmap::bytes_for(slots))? + room;
        // SAFETY: the bytes are fresh, aligned, zero and never freed, and the parts are disjoint.
        unsafe {
            let [warm, pinned, offered, cold] = [0, 1, 2, 3]
                .map(|index| Bitmap::at(header + bitmaps + index * Bitmap::bytes_for(slots), slots));
            (header as *mut Self).write(Self {
                class,
                len,
                slots,
                older,
                extent: Cell::default(),
                usable: Cell::new(0),
                warm,
                pinned,
                unpin_at: Cell::new(0),
                has_short_runs: Cell::new(false),
                offered,
                cold,
                populated: Cell::default(),
                may_be_huge: Cell::new(false),
                is_withdrawn: Cell::new(false),
                lane: Cell::new(Lane::Shared(0)),
                links: Links::default(),
                made_for: AtomicPtr::default(),
            });
            Some(&*(header as *const Self))
        }
    }

    /// # Safety
    /// `entry` came from the map, with a size class.
    #[inline(always)]
    pub(super) unsafe fn of(entry: Entry) -> &'static Self {
        debug_assert!(entry.owner() == Owner::Slab);
        // SAFETY: only `entry()` below makes such entries.
        unsafe { &*(entry.metadata() as *const Self) }
    }

    pub(super) fn entry(&'static self) -> Entry {
        // SAFETY: this is such a sub-bag.
        unsafe { Entry::of_class(self.class.id, self as *const Self as usize) }
    }

    #[inline(always)]
    pub(super) const fn word_address(header: usize, index: usize, narrow: bool) -> usize {
        // A word that is always blank comes first, for the slot before the first.
        header + size_of::<Self>() + (index + 1) * Word::bytes(narrow)
    }

    #[inline(always)]
    pub(super) fn word(&self, index: usize) -> usize {
        Self::word_address(self as *const Self as usize, index, self.class.narrow)
    }

    /// The address of the first slot.
    #[inline(always)]
    pub(super) fn first(&self) -> usize {
        self.extent.get().pages.start + LEAD
    }

    /// The indices of the slots that touch some of its pages.
    pub(super) fn slots_on(&self, pages: Pages) -> Range<usize> {
        let index_at = |address: usize| self.class.slot_size.slots_in(address.saturating_sub(self.first()));
        index_at(pages.start)..self.slots.min(index_at(pages.end - 1) + 1)
    }

    /// The pages to fetch so that `needed` have memory: none, or those and `ahead` bytes more.
    pub(super) fn to_populate(&self, needed: Pages, ahead: usize) -> Pages {
        let done = self.populated.get();
        let start = if (done.start..=done.end).contains(&needed.start) { done.end } else { needed.start };
        if start >= needed.end {
            return Pages::default();
        }
        let end = (needed.end + ahead).min(self.extent.get().pages.end);
        self.populated.set(Pages { start: needed.start, end });
        Pages { start, end }
    }

    /// The sets of free slots, in the order in which they are drawn from.
    pub(super) fn free_sets(&self) -> [&Bitmap; 4] {
        [&self.warm, &self.pinned, &self.offered, &self.cold]
    }

    pub(super) fn is_free(&self, index: usize) -> bool {
        self.free_sets().iter().any(|set| set.contains(index))
    }

    /// Makes the pinned slots warm again if enough others have come back, and returns how many it moved.
    pub(super) fn unpin_if_due(&self) -> usize {
        let pinned = self.pinned.count();
        if pinned == 0
            || self.warm.count() == 0
            || self.is_withdrawn.get()
            || self.in_use() > self.unpin_at.get()
        {
            return 0;
        }
        self.pinned.move_to(&self.warm, 0..self.slots);
        pinned
    }

    /// Takes a damaged slot out of use.
    pub(super) fn retire(&self, index: usize) {
        for set in self.free_sets() {
            set.remove(index);
        }
    }

    pub(super) fn idle(&self) -> Idle {
        Idle { warm: self.warm.count(), offered: self.offered.count() }
    }

    pub(super) fn free_count(&self) -> usize {
        self.free_sets().iter().map(|set| set.count()).sum()
    }

    /// The number of slots that are out of the bag.
    pub(super) fn in_use(&self) -> usize {
        self.usable.get() - self.free_count()
    }
}

/// The numbers of a sub-bag's free slots that may have memory.
#[derive(Clone, Copy)]
pub(super) struct Idle {
    pub(super) warm: usize,
    pub(super) offered: usize,
}
