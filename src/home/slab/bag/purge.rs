//! Gives the memory of free slots back to the system, after checking it one last time.
//!
//! The sub-bag is withdrawn meanwhile. So its free slots stay free, and the bag's lock is held only to find them.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use lock_api::MutexGuard;

use super::lanes::{OFFERED, WARM};
use super::sub_bag::{Lane, SubBag};
use super::word::State;
use super::{Bag, BagState, Bags, Slot, SlotOps};
use crate::report::Violation;
use crate::space::Release;
use crate::sys::arch::Cpu;
use crate::sys::lock::Lock;
use crate::sys::pages::{Pages, align_down, align_up};
use crate::sys::region::Region;

/// While much of a sub-bag is in use, fewer free pages in a row are not worth a system call.
const SHORTEST_EARLY_RUN: usize = 4;

type Locked<'a> = MutexGuard<'a, Lock, BagState>;

impl Bags {
    /// Gives up idle memory from the class that has most, and returns how many of the bytes there were not.
    ///
    /// If another thread is at it already, this leaves it to that one.
    pub(crate) fn release(&self, mut due: usize, how: Release) -> Result<usize, Violation> {
        let Some(_releasing) = (due > 0).then(|| self.releasing.try_lock()).flatten() else { return Ok(0) };
        let offered = |bag: &Bag| if how == Release::Purge { bag.offered.load(Relaxed) } else { 0 };
        while due > 0 {
            let fullest = self.space.config.classes.all().iter().max_by_key(|class| {
                (self.bag(class).warm.load(Relaxed) + offered(self.bag(class))) * class.slot()
            });
            let Some((class, bag)) = fullest.map(|class| (class, self.bag(class))) else { break };
            let mut state = bag.state.lock();
            let offered_first = (offered(bag) > 0).then(|| bag.lanes.to_release(OFFERED)).flatten();
            let Some(sub_bag) = offered_first.or_else(|| bag.lanes.to_release(WARM)) else { break };
            let (idle, cold) = (sub_bag.idle(), sub_bag.cold.count());
            let slots = idle.warm + if how == Release::Purge { idle.offered } else { 0 };
            due = due.saturating_sub(slots * class.slot());
            self.release_from(&mut state, sub_bag, how, false)?;
            state.given_back += sub_bag.cold.count().saturating_sub(cold) * class.slot();
        }
        Ok(due)
    }

    /// Purges every page that holds only free slots. Returns whether there may have been any.
    pub(crate) fn trim(&self) -> Result<bool, Violation> {
        let (_releasing, mut had_any) = (self.releasing.lock(), false);
        for class in self.space.config.classes.all() {
            for sub_bag in self.bag(class).sub_bags() {
                let mut state = self.bag(class).state.lock();
                state.given_back = 0;
                if sub_bag.warm.count() + sub_bag.offered.count() > 0 || sub_bag.has_short_runs.get() {
                    had_any = true;
                    self.release_from(&mut state, sub_bag, Release::Purge, true)?;
                }
            }
        }
        Ok(had_any)
    }

    /// Pages that hold only free slots are released, and the idle slots on others are pinned.
    fn release_from(
        &self,
        state: &mut Locked<'_>,
        sub_bag: &'static SubBag,
        how: Release,
        is_trim: bool,
    ) -> Result<(), Violation> {
        let (page, in_use, idle) = (self.space.config.page, sub_bag.in_use(), sub_bag.idle());
        // With this few in use, most pages are free wherever those slots lie.
        let few = sub_bag.len / page / 2;
        let shortest = if in_use <= few || is_trim { page } else { SHORTEST_EARLY_RUN * page };
        sub_bag.unpin_at.set(if in_use <= few { in_use / 4 } else { few });
        sub_bag.has_short_runs.set(false);
        sub_bag.populated.take();
        sub_bag.warm.move_to(&sub_bag.pinned, 0..sub_bag.slots);
        if how == Release::Purge {
            sub_bag.offered.move_to(&sub_bag.pinned, 0..sub_bag.slots);
        }
        sub_bag.is_withdrawn.set(true);
        self.refile(sub_bag, idle, sub_bag.lane.get());

        let outcome = self.release_pinned(state, sub_bag, how, shortest);

        let idle = sub_bag.idle();
        sub_bag.is_withdrawn.set(false);
        sub_bag.unpin_if_due();
        self.refile(sub_bag, idle, sub_bag.lane.get());
        outcome
    }

    fn release_pinned(
        &self,
        state: &mut Locked<'_>,
        sub_bag: &'static SubBag,
        how: Release,
        shortest: usize,
    ) -> Result<(), Violation> {
        let (ops, is_empty, mut done) = (self.ops(sub_bag.class), sub_bag.in_use() == 0, 0);
        while let Some(run) = sub_bag.pinned.next_run(done) {
            done = run.end;
            let pages = ops.free_pages_around(sub_bag, run.start, run.end);
            let gone = match () {
                () if is_empty => run,
                () if pages.len() < shortest => {
                    sub_bag.has_short_runs.set(sub_bag.has_short_runs.get() || !pages.is_empty());
                    continue;
                }
                () => run.start.max(sub_bag.slots_on(pages).start)..run.end.min(sub_bag.slots_on(pages).end),
            };
            // The extent does not change while the sub-bag is withdrawn, so its slots can be found without the lock.
            let splits = !pages.is_empty() && pages.len() < sub_bag.len && sub_bag.may_be_huge.take();
            let outcome =
                Locked::unlocked(state, || ops.release_run(sub_bag, gone.clone(), pages, how, splits));
            let idle = sub_bag.idle();
            match outcome {
                Ok(()) if how == Release::Offer => sub_bag.pinned.move_to(&sub_bag.offered, gone),
                Ok(()) => sub_bag.pinned.move_to(&sub_bag.cold, gone),
                Err((damaged, _)) => {
                    sub_bag.retire(damaged);
                    sub_bag.has_short_runs.set(true);
                }
            }
            self.refile(sub_bag, idle, sub_bag.lane.get());
            outcome.map_err(|(_, violation)| violation)?;
        }
        Ok(())
    }

    /// Purges all, and unmaps sub-bags without a block until it has `wanted` bytes. Returns how many it has.
    pub(crate) fn unmap_empty(&self, wanted: usize) -> Result<usize, Violation> {
        self.trim()?;
        let _locks = (self.releasing.lock(), self.walk.lock());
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
        Ok(given)
    }
}

impl SlotOps {
    /// Other slots are simply zero, and are scanned in full at every check.
    fn marks_released(self) -> bool {
        !self.class.narrow || self.class.free_canary
    }

    /// Checks and releases free slots of a withdrawn sub-bag. An error has the index of the damaged one.
    pub(super) fn release_run(
        self,
        sub_bag: &SubBag,
        run: Range<usize>,
        pages: Pages,
        how: Release,
        splits_huge_page: bool,
    ) -> Result<(), (usize, Violation)> {
        if self.marks_released() {
            for index in run {
                self.mark_released(sub_bag.slot(index)).map_err(|violation| (index, violation))?;
            }
        }
        if !self.release_if_zero(pages, how, splits_huge_page) {
            for index in sub_bag.slots_on(pages) {
                self.check_or_retire(sub_bag.slot(index)).map_err(|violation| (index, violation))?;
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
        // A private lane may give out its blank slots even while the sub-bag is withdrawn.
        let is_spare = |index: usize| {
            sub_bag.is_free(index)
                && match self.cell(sub_bag.slot(index)).load().state() {
                    State::FREED => !self.marks_released(),
                    State::BLANK => !matches!(sub_bag.lane.get(), Lane::Private(_)),
                    _ => true,
                }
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
    fn release_if_zero(self, pages: Pages, how: Release, splits_huge_page: bool) -> bool {
        // SAFETY: the pages lie in free slots that the caller has to itself.
        let is_zero = !self.class.wipe || self.cpu.is_zero(unsafe { Region::new(pages.start, pages.len()) });
        if is_zero && !pages.is_empty() {
            // SAFETY: as above. If the kernel refuses, the pages are zero all the same.
            unsafe {
                if splits_huge_page {
                    pages.split_huge_page(self.config.page);
                }
                if how == Release::Offer { pages.offer() } else { pages.purge() }
            }
        }
        is_zero
    }

    /// Releases the pages inside one free slot of the caller's. Returns false if it may be damaged.
    pub(crate) fn purge_slot(self, slot: Slot) -> bool {
        let word = self.cell(slot).load();
        if word.state() != State::FREED || self.class.is_closed() {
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
                false,
            )
    }
}
