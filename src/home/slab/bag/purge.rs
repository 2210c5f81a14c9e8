//! Gives the memory of free slots back to the system, after checking it one last time.

use core::ops::Range;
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

/// While much of a sub-bag is in use, fewer free pages in a row are not worth a system call.
const SHORTEST_EARLY_RUN: usize = 4;

/// How pages are given up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Release {
    /// They go at once.
    Purge,
    /// The same, however many calls that takes.
    Trim,
    /// They go when the system is short of memory, and until then cost no fault to use again.
    Offer,
}

impl Bags {
    /// Purges until at most `idle` bytes of free slots have memory.
    pub(crate) fn purge_down_to(&self, idle: usize) -> Result<(), Violation> {
        self.release(self.space.ledger.idle().saturating_sub(idle), Release::Purge)
    }

    /// Purges every page that holds only free slots. Returns whether there may have been any.
    pub(crate) fn trim(&self) -> Result<bool, Violation> {
        let mut had_any = false;
        for class in self.space.config.classes.all() {
            for sub_bag in self.bag(class).sub_bags() {
                let _state = self.bag(class).state.lock();
                if sub_bag.warm.count() > 0 || sub_bag.has_short_runs.get() {
                    had_any = true;
                    self.release_from(sub_bag, &sub_bag.warm, Release::Trim)?;
                }
                if sub_bag.offered.count() > 0 {
                    had_any = true;
                    self.release_from(sub_bag, &sub_bag.offered, Release::Trim)?;
                }
            }
        }
        Ok(had_any)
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
            let from = if sub_bag.warm.count() > 0 { &sub_bag.warm } else { &sub_bag.offered };
            left = left.saturating_sub(from.count() * class.slot());
            self.release_from(sub_bag, from, how)?;
        }
        Ok(())
    }

    /// The caller holds the lock.
    fn release_from(&self, sub_bag: &'static SubBag, from: &Bitmap, how: Release) -> Result<(), Violation> {
        let idle = sub_bag.idle();
        let outcome = self.ops(sub_bag.class).release(sub_bag, from, how);
        self.refile(sub_bag, idle, sub_bag.lane.get());
        outcome
    }

    /// Unmaps purged sub-bags without a block until it has `wanted` bytes, and returns how many it has.
    pub(crate) fn unmap_empty(&self, wanted: usize) -> usize {
        let (_walk, mut given) = (self.walk.lock(), 0);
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

    /// Empties the set `from`. Pages that hold only free slots are released, and the slots on others are pinned.
    fn release(self, sub_bag: &SubBag, from: &Bitmap, how: Release) -> Result<(), Violation> {
        let to = if how == Release::Offer { &sub_bag.offered } else { &sub_bag.cold };
        let (page, in_use) = (self.config.page, sub_bag.in_use());
        // With this few in use, most pages are free wherever those slots lie.
        let few = sub_bag.len / page / 2;
        let shortest = if in_use <= few || how == Release::Trim { page } else { SHORTEST_EARLY_RUN * page };
        sub_bag.unpin_at.set(if in_use <= few { in_use / 4 } else { few });
        sub_bag.has_short_runs.set(false);
        sub_bag.populated.take();
        sub_bag.pinned.move_to(from, 0..sub_bag.slots);
        let mut done = 0;
        while let Some(run) = from.next_run(done) {
            done = run.end;
            let pages = self.free_pages_around(sub_bag, run.start, run.end);
            let gone = match in_use {
                0 => run,
                _ if pages.is_empty() => continue,
                _ if pages.len() < shortest => {
                    sub_bag.has_short_runs.set(true);
                    continue;
                }
                _ => {
                    let on_pages = sub_bag.slots_on(pages);
                    run.start.max(on_pages.start)..run.end.min(on_pages.end)
                }
            };
            self.release_run(sub_bag, gone.clone(), pages, how)?;
            from.move_to(to, gone);
        }
        from.move_to(&sub_bag.pinned, 0..sub_bag.slots);
        Ok(())
    }

    fn release_run(
        self,
        sub_bag: &SubBag,
        run: Range<usize>,
        pages: Pages,
        how: Release,
    ) -> Result<(), Violation> {
        if self.marks_released() {
            for index in run {
                self.mark_released(sub_bag.slot(index)).inspect_err(|_| sub_bag.retire(index))?;
            }
        }
        if !self.release_if_zero(pages, how) {
            for index in sub_bag.slots_on(pages) {
                self.check_or_retire(sub_bag.slot(index)).inspect_err(|_| sub_bag.retire(index))?;
            }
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
            let _ = unsafe { if how == Release::Offer { pages.offer() } else { pages.purge() } };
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
