//! Gives the memory of free slots back to the system, after checking it one last time.

use core::sync::atomic::Ordering::Relaxed;

use super::bitmap::Bitmap;
use super::lanes::{OFFERED, WARM};
use super::sub_bag::SubBag;
use super::word::State;
use super::{Bags, Slot, SlotOps};
use crate::report::Violation;
use crate::sys::arch::Cpu;
use crate::sys::pages::{Pages, align_down, align_up};
use crate::sys::region::Region;

/// How pages are given up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Release {
    /// They go at once.
    Purge,
    /// They go when the system is short of memory, and until then cost no fault to use again.
    Offer,
}

impl Bags {
    /// Purges until at most `idle` bytes of free slots have memory.
    pub(crate) fn purge_down_to(&self, idle: usize) -> Result<(), Violation> {
        self.release(self.space.ledger.idle().saturating_sub(idle), Release::Purge)
    }

    /// Offers memory to the system until at most `warm` bytes are out of its reach.
    pub(crate) fn offer_down_to(&self, warm: usize) -> Result<(), Violation> {
        self.release(self.warm().saturating_sub(warm), Release::Offer)
    }

    /// Takes from the class that has most. The amount is fixed, since other threads may free as fast.
    fn release(&self, mut left: usize, how: Release) -> Result<(), Violation> {
        let offered = |bag: &super::Bag| if how == Release::Purge { bag.offered.load(Relaxed) } else { 0 };
        while left > 0 {
            let fullest = self.space.config.classes.all().iter().max_by_key(|class| {
                (self.bag(class).warm.load(Relaxed) + offered(self.bag(class))) * class.slot()
            });
            let Some((class, bag)) = fullest.map(|class| (class, self.bag(class))) else { break };
            let _state = bag.state.lock();
            let offered_first = (offered(bag) > 0).then(|| bag.lanes.to_release(OFFERED)).flatten();
            let Some(sub_bag) = offered_first.or_else(|| bag.lanes.to_release(WARM)) else { break };
            let idle = sub_bag.idle();
            let from = if idle.warm > 0 { &sub_bag.warm } else { &sub_bag.offered };
            left = left.saturating_sub(from.count() * class.slot());
            let outcome = self.ops(class).release(sub_bag, from, how);
            self.refile(sub_bag, idle, sub_bag.lane.get());
            outcome?;
        }
        Ok(())
    }

    /// Unmaps purged sub-bags without a block until it has `wanted` bytes, and returns how many it has.
    pub(crate) fn unmap_empty(&self, wanted: usize) -> usize {
        let mut given = 0;
        for class in self.space.config.classes.all() {
            let mut state = self.bag(class).state.lock();
            for sub_bag in self.bag(class).sub_bags() {
                if given < wanted && sub_bag.cold.count() > 0 && sub_bag.cold.count() == sub_bag.usable.get()
                {
                    for index in 0..sub_bag.slots {
                        self.ops(class).cell(sub_bag.slot(index)).clear();
                    }
                    sub_bag.cold.fill(0);
                    // SAFETY: every slot is in the bag, and is taken out of it here.
                    unsafe { self.space.unmap_extent(sub_bag.extent.take()) };
                    state.bytes -= sub_bag.len;
                    given += sub_bag.len;
                    self.bag(class).lanes.file(sub_bag, sub_bag.lane.get());
                }
            }
        }
        given
    }
}

impl SlotOps {
    /// Other slots are simply zero, and are scanned in full at every check.
    fn marks_released(self) -> bool {
        !self.class.narrow || self.class.free_canary
    }

    /// Empties the set `from`, and releases the pages around its slots that hold only free ones.
    fn release(self, sub_bag: &SubBag, from: &Bitmap, how: Release) -> Result<(), Violation> {
        let to = if how == Release::Purge { &sub_bag.cold } else { &sub_bag.offered };
        sub_bag.populated.take();
        let mut done = 0;
        while let Some(run) = from.next_run(done) {
            if self.marks_released() {
                for index in run.clone() {
                    self.mark_released(sub_bag.slot(index)).inspect_err(|_| sub_bag.retire(index))?;
                }
            }
            let pages = self.free_pages_around(sub_bag, run.start, run.end);
            if !self.release_if_zero(pages, how) {
                let first = sub_bag.index_at(pages.start.max(sub_bag.slot(0).start));
                for index in first..sub_bag.slots.min(sub_bag.index_at(pages.end - 1) + 1) {
                    self.check_or_retire(sub_bag.slot(index)).inspect_err(|_| sub_bag.retire(index))?;
                }
            }
            from.take_lowest(to.insert_all(run.clone()), drop);
            done = run.end;
        }
        Ok(())
    }

    /// The pages that the slots `first..end` touch, without those at the edges that others still use.
    fn free_pages_around(self, sub_bag: &SubBag, mut first: usize, mut end: usize) -> Pages {
        let page = self.config.page;
        let (low, high) =
            (align_down(sub_bag.slot(first).start, page), align_up(sub_bag.slot(end).start, page));
        // A slot with a free canary may hold it in a shared page, so it must be released first.
        let is_spare = |index: usize| {
            sub_bag.is_free(index)
                && (!self.marks_released() || self.cell(sub_bag.slot(index)).load().state() != State::FREED)
        };
        while first > 0 && sub_bag.slot(first).start > low && is_spare(first - 1) {
            first -= 1;
        }
        while sub_bag.slot(end).start < high && is_spare(end) {
            end += 1;
        }
        // Nothing uses the bytes before the first slot, or after the last.
        let start = if first == 0 { low } else { sub_bag.slot(first).start.max(low) };
        Pages::within(
            start,
            if end == sub_bag.slots { high } else { sub_bag.slot(end).start.min(high) },
            page,
        )
    }

    /// Releases pages that hold only free slots, unless something was written there.
    fn release_if_zero(self, pages: Pages, how: Release) -> bool {
        // SAFETY: the pages lie in free slots that the caller has to itself.
        let is_zero = !self.class.wipe || self.cpu.is_zero(unsafe { Region::new(pages.start, pages.len()) });
        if is_zero && !pages.is_empty() {
            // SAFETY: as above. If the kernel refuses, the pages are zero all the same.
            let _ = unsafe { if how == Release::Purge { pages.purge() } else { pages.offer() } };
        }
        is_zero
    }

    /// Releases the pages inside one free slot of the caller's. Returns false if it may be damaged.
    pub(crate) fn purge_slot(self, slot: Slot) -> bool {
        let word = self.cell(slot).load();
        if word.state() != State::FREED {
            return true;
        }
        // The patrol passes over a released slot, so its ends, which keep their pages, are checked now.
        let (len, page) = (self.class.slot(), self.config.page);
        self.is_clean_between(slot, word, 0, page)
            && self.is_clean_between(slot, word, len.saturating_sub(page), len)
            && self.mark_released(slot).is_ok()
            && self.release_if_zero(
                Pages::within(slot.start, slot.start + self.class.slot(), self.config.page),
                Release::Purge,
            )
    }
}
