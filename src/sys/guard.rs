//! Guard pages: mappings without access while a budget lasts, and then markers in the page table.
//!
//! A marker costs no mapping, but it lies inside a writable one. `gcore` and `mlockall` stop at the first.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::pages::{Access, Hint, Pages};

const SMALLEST_PAGE: usize = 4096;

/// Protecting pages in the middle of a mapping cuts it in three.
pub(crate) const MAPPINGS_PER_SPLIT: usize = 2;

const UNTRIED: u8 = 0;
const WORKING: u8 = 1;
const ABSENT: u8 = 2;

/// How a range was made to fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Guard {
    #[default]
    Skipped,
    Marker,
    Protection,
}

/// Places guards, and counts them.
pub(crate) struct Guards {
    markers: AtomicU8,
    spare_mappings: AtomicUsize,
    half_budget: usize,
    placed: AtomicUsize,
    pub(crate) skipped: AtomicUsize,
}

impl Guards {
    pub(crate) const fn new(use_markers: bool, spare_mappings: usize) -> Self {
        Self {
            markers: AtomicU8::new(if use_markers { UNTRIED } else { ABSENT }),
            spare_mappings: AtomicUsize::new(spare_mappings),
            half_budget: spare_mappings / 2,
            placed: AtomicUsize::new(0),
            skipped: AtomicUsize::new(0),
        }
    }

    /// Makes `pages` fault, unless the kernel refuses or the budget of mappings is spent.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing uses them.
    pub(crate) unsafe fn install(&self, pages: Pages) -> Guard {
        // SAFETY: passed on to the caller.
        unsafe { self.place(pages, true) }
    }

    /// The same, but where markers work it leaves half of the budget to large blocks.
    ///
    /// # Safety
    /// As for [`Self::install`].
    pub(crate) unsafe fn install_between_sub_bags(&self, pages: Pages) -> Guard {
        // SAFETY: passed on to the caller.
        unsafe {
            if !self.has_half_its_budget() && self.mark(pages) {
                self.count_placed(1);
                return Guard::Marker;
            }
            self.install(pages)
        }
    }

    /// Whether guards are too plentiful to be saved up.
    pub(crate) fn can_be_dense(&self) -> bool {
        self.uses_markers() || self.has_half_its_budget()
    }

    pub(crate) fn has_half_its_budget(&self) -> bool {
        self.spare_mappings.load(Relaxed) > self.half_budget
    }

    /// Maps `len` bytes between guards, for good.
    pub(crate) fn map_between_guards(&self, len: usize, page: usize) -> Option<Pages> {
        // SAFETY: just mapped.
        Some(unsafe { self.enclose(Pages::map(len + 2 * page, Access::ReadWrite)?, page) })
    }

    /// Makes guards of the first and the last page, outside the budget, and returns the pages between them.
    ///
    /// # Safety
    /// As for [`Self::install`].
    pub(crate) unsafe fn enclose(&self, pages: Pages, page: usize) -> Pages {
        debug_assert!(pages.len() > 2 * page);
        for start in [pages.start, pages.end - page] {
            // SAFETY: passed on to the caller.
            unsafe { self.place(Pages::at(start, page), false) };
        }
        Pages { start: pages.start + page, end: pages.end - page }
    }

    unsafe fn place(&self, pages: Pages, budgeted: bool) -> Guard {
        let has_budget = !budgeted || self.claim_split();
        // SAFETY: the caller of `install` gave the pages up.
        let guard = if has_budget && unsafe { pages.protect(Access::None) }.is_ok() {
            Guard::Protection
        } else {
            if has_budget && budgeted {
                self.forget(Guard::Protection);
            }
            // SAFETY: as above.
            if unsafe { self.mark(pages) } { Guard::Marker } else { Guard::Skipped }
        };
        if guard == Guard::Skipped { &self.skipped } else { &self.placed }.fetch_add(1, Relaxed);
        guard
    }

    unsafe fn mark(&self, pages: Pages) -> bool {
        let known = self.markers.load(Relaxed);
        if known == ABSENT {
            return false;
        }
        // SAFETY: the caller of `install` gave the pages up.
        if unsafe { pages.mark() }.is_err() {
            // The kernel stops at the first locked page, and leaves the markers before it.
            if pages.len() > SMALLEST_PAGE {
                let _ = pages.unmark();
            }
            return false;
        }
        if known == WORKING {
            return true;
        }
        // Emulators accept advice that they ignore. A real marker cannot be populated.
        let real = !pages.hint(Hint::PopulateForReading);
        self.markers.store(if real { WORKING } else { ABSENT }, Relaxed);
        real
    }

    /// Makes guarded pages usable again. Returns whether that worked.
    ///
    /// # Safety
    /// `guard` is what [`Self::install`] returned for these pages.
    pub(crate) unsafe fn remove(&self, pages: Pages, guard: Guard) -> bool {
        let removed = match guard {
            Guard::Skipped => true,
            Guard::Marker => pages.unmark().is_ok(),
            // SAFETY: the pages are the caller's, and only gain access.
            Guard::Protection => unsafe { pages.protect(Access::ReadWrite) }.is_ok(),
        };
        if removed {
            self.forget(guard);
        }
        removed
    }

    /// Returns to the budget what a guard took, once its pages are gone.
    pub(crate) fn forget(&self, guard: Guard) {
        if guard == Guard::Protection {
            self.refund_splits(1);
        }
    }

    pub(crate) fn refund_splits(&self, splits: usize) {
        self.spare_mappings.fetch_add(splits * MAPPINGS_PER_SPLIT, Relaxed);
    }

    /// Takes from the budget what splitting one mapping costs. Returns false if it is spent.
    pub(crate) fn claim_split(&self) -> bool {
        self.claim_splits(1)
    }

    pub(crate) fn claim_splits(&self, splits: usize) -> bool {
        let take = |left: usize| left.checked_sub(splits * MAPPINGS_PER_SPLIT);
        self.spare_mappings.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.spare_mappings.load(Relaxed) >= MAPPINGS_PER_SPLIT
    }

    /// Counts guards that a mapping has had from the start.
    pub(crate) fn count_placed(&self, guards: usize) {
        self.placed.fetch_add(guards, Relaxed);
    }

    pub(crate) fn uses_markers(&self) -> bool {
        self.markers.load(Relaxed) == WORKING
    }

    pub(crate) fn placed(&self) -> usize {
        self.placed.load(Relaxed)
    }

    pub(crate) fn skipped(&self) -> usize {
        self.skipped.load(Relaxed)
    }

    /// Counts a protection that the kernel refused elsewhere.
    pub(crate) fn count_skipped(&self) {
        self.skipped.fetch_add(1, Relaxed);
    }
}
