//! Makes the span of a freed block fault, and opens it again once it is vacant.
//!
//! A guard marker costs no mapping. Where the kernel has none for this memory, `mprotect` cuts the
//! view in pieces, and the budget counts them.

use super::Views;
use super::budget::Cost;
use super::inventory::Inventory;
use super::record::{Seal, State, Status};
use super::view::{Span, View};
use crate::block::Block;
use crate::secret::Canary;
use crate::sys::arch::Cpu;
use crate::sys::guard::Guard;
use crate::sys::os::alias::replace_with_zeroes;
use crate::sys::pages::{Access, Pages};
use crate::sys::region::Region;
use crate::unwind::Trace;

/// # Safety
/// The pages are the caller's, and hold no block.
unsafe fn protect(pages: Pages) -> Seal {
    // SAFETY: passed on to the caller.
    if unsafe { pages.protect(Access::None) }.is_ok() { Seal::Protection } else { Seal::Open }
}

impl Inventory {
    /// Seals pages by a marker, or else by `mprotect` if that `may_split` their mapping.
    ///
    /// # Safety
    /// As for [`protect`].
    pub(super) unsafe fn seal_pages(&self, pages: Pages, may_split: bool) -> Seal {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.markers.install(pages) {
                Guard::Marker => Seal::Marker,
                _ if may_split => protect(pages),
                _ => Seal::Open,
            }
        }
    }
}

impl Views {
    /// Ends a live block that has passed its checks, and returns whether it faults from now on.
    pub(super) fn vacate(&mut self, span: Span, trace: &Trace) -> bool {
        let (view, config) = (span.view, self.space.config);
        // Samples are not scanned for. They wait out one reclaim instead.
        let status = Status { state: State::Freed, must_wait: self.samples, ..span.status() };
        let (block, backing) = (span.block(status), view.backing.get());
        span.record().note_free(self.stacks.keep(self.space, trace));
        // First, so that a thread which faults at once finds the reason.
        span.record().set(status);
        if backing.is_some() {
            config.cpu.wipe(span.bytes(block, config.page));
            self.inventory.is_copy_stale.set(!self.inventory.can_share());
        }
        let seal = self.seal_span(span, block);
        span.record().set(Status { seal, ..status });
        if let Some(backing) = backing.filter(|_| seal != Seal::Open) {
            backing.give_back(span.index, status.offset);
        }
        self.budget.refund(self.surcharge(backing.is_some(), view.stride()));
        self.count_dead(view);
        seal != Seal::Open
    }

    fn seal_span(&mut self, span: Span, block: Block) -> Seal {
        debug_assert!(span.status().state == State::Freed);
        let (view, pages) = (span.view, span.pages());
        // SAFETY: the block is freed, and the pages were its alone.
        unsafe {
            if view.class.get().is_none() && view.mapping().revoke().is_ok() {
                self.set_mappings(view, 1);
                return Seal::Protection;
            }
            if self.inventory.markers.install(pages) == Guard::Marker {
                return Seal::Marker;
            }
            if view.backing.get().is_none() && pages.discard().is_err() {
                self.space.config.cpu.wipe(Region::new(pages.start, block.end() + Canary::LEN - pages.start));
            }
        }
        // Each neighbour in the view either joins this span or is cut off from it.
        let neighbours = [span.index.wrapping_sub(1), span.index + 1].map(|index| view.span(index));
        let mappings = neighbours.iter().flatten().fold(view.mappings.get(), |count, neighbour| {
            if neighbour.status().seal == Seal::Protection { count - 1 } else { count + 1 }
        });
        let is_admitted =
            mappings <= view.mappings.get() || self.budget.admits_splits(mappings - view.mappings.get());
        // SAFETY: as above.
        let seal = if is_admitted { unsafe { protect(pages) } } else { Seal::Open };
        if seal == Seal::Protection {
            self.set_mappings(view, mappings);
        }
        seal
    }

    pub(super) fn set_mappings(&mut self, view: &View, mappings: usize) {
        self.budget.refund(Cost { mappings: view.mappings.replace(mappings), ..Cost::default() });
        self.budget.spend(Cost { mappings, ..Cost::default() });
    }

    pub(super) fn unseal_vacant(&mut self, view: &'static View) {
        let mut splits = 0;
        view.sealed_runs(
            |status| if status.state == State::Vacant { status.seal } else { Seal::Open },
            |seal, pages, indices| {
                // SAFETY: the spans are vacant, and were sealed in this way.
                let opened = unsafe {
                    if seal == Seal::Marker {
                        self.inventory.markers.remove(pages, Guard::Marker)
                    } else {
                        splits += 2;
                        self.budget.admits_splits(splits) && pages.protect(Access::ReadWrite).is_ok()
                    }
                };
                if opened {
                    for span in indices.filter_map(|index| view.span(index)) {
                        span.record().clear();
                    }
                }
            },
        );
        if splits != 0 {
            self.recount_mappings(view);
        }
    }

    pub(super) fn recount_mappings(&mut self, view: &'static View) {
        let is_protected = |span: Span| span.status().seal == Seal::Protection;
        let pairs = view.spans().zip(view.spans().skip(1));
        let cuts = pairs.filter(|&(left, right)| is_protected(left) != is_protected(right)).count();
        let forgiven = view.spans().filter(|span| span.status().state == State::Forgiven).count();
        self.set_mappings(view, 1 + cuts + 2 * forgiven);
    }

    /// Lets the program use a freed span, on memory that no other block will see.
    pub(super) fn forgive(&mut self, span: Span) -> bool {
        let (status, _signals) = (span.status(), self.inventory.defer_signals());
        let may_split = status.state == State::Freed && self.budget.admits_splits(2);
        // SAFETY: the span holds no block.
        if may_split && unsafe { replace_with_zeroes(span.pages()) } {
            span.record().set(Status { state: State::Forgiven, seal: Seal::Open, ..status });
            self.recount_mappings(span.view);
        }
        span.status().state == State::Forgiven
    }
}
