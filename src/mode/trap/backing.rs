//! The shared memory behind small blocks: pages of equal slots, zero wherever no block is.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use super::MOST_SPANS;
use crate::space::Space;
use crate::sys::os::alias::Shared;
use crate::sys::pages::{Hint, Pages};
use crate::sys::region::Region;

pub(super) const MOST_SLOTS: usize = u128::BITS as usize;

/// Used under the trap's lock only.
pub(super) struct SharedPages {
    pub(super) memory: Cell<Shared>,
    /// What a child gets, while a `fork` is under way.
    pub(super) snapshot: Cell<Option<Shared>>,
    /// The backing of the same slot size that was made before this one.
    pub(super) older: Option<&'static SharedPages>,
    pub(super) slot: usize,
    /// In each page.
    slots: usize,
    page: usize,
    full_pages: Cell<usize>,
    /// The pages from this one on have no memory.
    touched: Cell<usize>,
    /// How many bytes are mapped at the backing's own address.
    anchored: Cell<usize>,
    /// For each page, a bit for each slot that is in use.
    taken: &'static [Cell<u128>; MOST_SPANS],
}

impl SharedPages {
    pub(super) fn new(
        space: &Space,
        len: usize,
        slot: usize,
        older: Option<&'static Self>,
    ) -> Option<&'static Self> {
        let memory = Shared::map(len)?;
        // SAFETY: zeroes are pages without blocks.
        let backing = unsafe { space.zeroed() }.and_then(|taken| {
            space.keep(Self {
                memory: Cell::new(memory),
                snapshot: Cell::new(None),
                older,
                slot,
                slots: space.config.page / slot,
                page: space.config.page,
                full_pages: Cell::new(0),
                touched: Cell::new(0),
                anchored: Cell::new(0),
                taken,
            })
        });
        if backing.is_none() {
            // SAFETY: just mapped, and unused.
            let _ = unsafe { memory.pages().unmap() };
        }
        Some(backing?)
    }

    /// `newest` and all older ones.
    pub(super) fn from_newest(newest: Option<&'static Self>) -> impl Iterator<Item = &'static Self> {
        core::iter::successors(newest, |backing| backing.older)
    }

    fn bit(&self, offset: usize) -> u128 {
        1 << (offset >> self.slot.trailing_zeros())
    }

    fn free_slots(&self, index: usize) -> u128 {
        !self.taken[index % MOST_SPANS].get() & u128::MAX >> (MOST_SLOTS - self.slots)
    }

    pub(super) fn has_room_in(&self, index: usize) -> bool {
        self.free_slots(index) != 0
    }

    /// Whether at least half the spans of a new view would get a block.
    pub(super) fn is_worth_a_view(&self) -> bool {
        self.full_pages.get() * 2 * self.page <= self.memory.get().pages().len()
    }

    /// The offset of the slot that a page with room gives next.
    ///
    /// Each page starts at another slot, and always at the same: short-lived blocks then stay in the
    /// processor's cache, spread over its sets. The address is new each time anyway.
    pub(super) fn next_slot(&self, index: usize) -> usize {
        let (free, first) = (self.free_slots(index), index & (self.slots - 1));
        let later = free >> first << first;
        (if later != 0 { later } else { free }).trailing_zeros() as usize * self.slot
    }

    /// Takes that slot, and gives its offset.
    pub(super) fn take(&self, index: usize) -> usize {
        let offset = self.next_slot(index);
        self.take_at(index, offset);
        // A signal handler that forks copies only the pages that are known to be in use.
        compiler_fence(SeqCst);
        offset
    }

    fn take_at(&self, index: usize, offset: usize) {
        debug_assert!(self.free_slots(index) & self.bit(offset) != 0);
        self.taken[index % MOST_SPANS].update(|taken| taken | self.bit(offset));
        self.full_pages.update(|full| full + usize::from(!self.has_room_in(index)));
        self.touched.update(|touched| touched.max(index + 1));
    }

    /// Frees the slot around `offset`, which is zero again.
    pub(super) fn give_back(&self, index: usize, offset: usize) {
        self.full_pages.update(|full| full - usize::from(!self.has_room_in(index)));
        self.taken[index % MOST_SPANS].update(|taken| taken & !self.bit(offset));
    }

    /// The offsets of the pages that hold blocks.
    pub(super) fn used_pages(&self) -> impl Iterator<Item = usize> {
        let pages = self.taken.iter().take(self.touched.get()).enumerate();
        pages.filter(|(_, taken)| taken.get() != 0).map(|(index, _)| index * self.page)
    }

    pub(super) fn page_at(&self, offset: usize) -> Pages {
        debug_assert!(offset + self.page <= self.memory.get().pages().len());
        Pages::at(self.memory.get().pages().start + offset, self.page)
    }

    /// Maps in one call the pages of a new view that have memory already.
    pub(super) fn prepare(&self, view: Pages) {
        let len = self.touched.get() * self.page;
        if self.anchored.replace(len) != len {
            // The kernel does less for each alias of a page that stays mapped somewhere.
            Pages::at(self.memory.get().pages().start, len).hint(Hint::PopulateForReading);
        }
        Pages::at(view.start, len).hint(Hint::PopulateForReading);
    }

    /// Returns whether any memory went back to the system.
    pub(super) fn release_if_empty(&self) -> bool {
        let is_idle = self.touched.get() != 0 && self.used_pages().next().is_none();
        // A child must still find the slots that were freed since its snapshot.
        let is_idle = is_idle && self.snapshot.get().is_none();
        // SAFETY: no block is left.
        let released = is_idle && unsafe { self.memory.get().release() };
        if released {
            self.touched.set(0);
            self.anchored.set(0);
        }
        released
    }

    /// The free slots of the pages that have memory.
    pub(super) fn free_regions(&self) -> impl Iterator<Item = Region> {
        (0..self.touched.get()).flat_map(move |index| {
            let (free, start) = (self.free_slots(index), self.page_at(index * self.page).start);
            let offsets =
                (0..self.page).step_by(self.slot).filter(move |&offset| free & self.bit(offset) != 0);
            // SAFETY: the slot is part of the backing.
            offsets.map(move |offset| unsafe { Region::new(start + offset, self.slot) })
        })
    }

    /// Finds a free slot that is not zero, retires it, and gives its first changed byte.
    pub(super) fn retire_damaged(&self, first_change: impl Fn(Region) -> Option<usize>) -> Option<usize> {
        let at = self.free_regions().find_map(first_change)?;
        let offset = at - self.memory.get().pages().start;
        self.take_at(offset / self.page, offset % self.page);
        Some(at)
    }
}
