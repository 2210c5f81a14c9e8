//! Makes the cell of a freed block fault, and opens it again once it is vacant.
//!
//! A guard marker costs no mapping. Where the kernel has none for this memory, `mprotect` cuts the
//! view in pieces, and the budget counts them.

use super::Views;
use super::budget::Cost;
use super::record::{Facts, Seal, State};
use super::view::{Cell, View};
use crate::block::Block;
use crate::secret::Canary;
use crate::sys::arch::Cpu;
use crate::sys::guard::Guard;
use crate::sys::os::alias::replace_with_zeroes;
use crate::sys::pages::{Access, Pages};
use crate::sys::region::Region;
use crate::unwind::Trace;

impl Views {
    /// Ends a live block that has passed its checks, and returns whether it faults from now on.
    pub(super) fn vacate(&mut self, cell: Cell, trace: &Trace) -> bool {
        let (view, config) = (cell.view, self.space.config);
        // Samples are not scanned for. They wait out one sweep instead.
        let facts = Facts { state: State::Freed, pinned: self.samples, ..cell.facts() };
        let (block, backing) = (cell.block(facts), view.backing.get());
        cell.record().note_free(self.stacks.keep(self.space, trace));
        // First, so that a thread which faults at once finds the reason.
        cell.record().set(facts);
        if backing.is_some() {
            config.cpu.wipe(cell.bytes(block, config.page));
            self.wipe_in_snapshot(cell, block);
        }
        let seal = self.seal_cell(cell, block);
        cell.record().set(Facts { seal, ..facts });
        if let Some(backing) = backing.filter(|_| seal != Seal::Open) {
            backing.give_back(cell.index, facts.offset);
        }
        self.budget.refund(self.surcharge(backing.is_some(), view.stride()));
        self.count_dead(view);
        seal != Seal::Open
    }

    fn seal_cell(&mut self, cell: Cell, block: Block) -> Seal {
        debug_assert!(cell.facts().state == State::Freed);
        let (view, pages) = (cell.view, cell.pages());
        // SAFETY: the block is freed, and the pages were its alone.
        unsafe {
            if view.class.get().is_none() && view.mapping().revoke().is_ok() {
                self.set_mappings(view, 1);
                return Seal::Protection;
            }
            if self.markers.install(pages) == Guard::Marker {
                return Seal::Marker;
            }
            if view.backing.get().is_none() && pages.purge().is_err() {
                self.space.config.cpu.wipe(Region::new(pages.start, block.end() + Canary::LEN - pages.start));
            }
        }
        // Each neighbour in the view either joins this cell or is cut off from it.
        let neighbours = [cell.index.wrapping_sub(1), cell.index + 1].map(|index| view.cell(index));
        let mappings = neighbours.iter().flatten().fold(view.mappings.get(), |count, neighbour| {
            if neighbour.facts().seal == Seal::Protection { count - 1 } else { count + 1 }
        });
        // SAFETY: as above.
        let seal = unsafe { self.protect(pages, mappings.saturating_sub(view.mappings.get())) };
        if seal == Seal::Protection {
            self.set_mappings(view, mappings);
        }
        seal
    }

    /// Seals pages by either means, where `mprotect` would add `splits` mappings.
    ///
    /// # Safety
    /// The pages are the caller's, and hold no block.
    pub(super) unsafe fn seal_pages(&self, pages: Pages, splits: usize) -> Seal {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.markers.install(pages) == Guard::Marker {
                Seal::Marker
            } else {
                self.protect(pages, splits)
            }
        }
    }

    unsafe fn protect(&self, pages: Pages, splits: usize) -> Seal {
        // SAFETY: passed on to the caller.
        let done = (splits == 0 || self.budget.admits_splits(splits))
            && unsafe { pages.protect(Access::None) }.is_ok();
        if done { Seal::Protection } else { Seal::Open }
    }

    pub(super) fn set_mappings(&mut self, view: &View, mappings: usize) {
        self.budget.refund(Cost { mappings: view.mappings.replace(mappings), ..Cost::default() });
        self.budget.spend(Cost { mappings, ..Cost::default() });
    }

    pub(super) fn unseal_vacant(&mut self, view: &'static View) {
        let mut splits = 0;
        view.sealed_runs(
            |facts| if facts.state == State::Vacant { facts.seal } else { Seal::Open },
            |seal, pages, indices| {
                // SAFETY: the cells are vacant, and were sealed in this way.
                let opened = unsafe {
                    if seal == Seal::Marker {
                        self.markers.remove(pages, Guard::Marker)
                    } else {
                        splits += 2;
                        self.budget.admits_splits(splits) && pages.protect(Access::ReadWrite).is_ok()
                    }
                };
                if opened {
                    for cell in indices.filter_map(|index| view.cell(index)) {
                        cell.record().clear();
                    }
                }
            },
        );
        if splits != 0 {
            self.recount_mappings(view);
        }
    }

    pub(super) fn recount_mappings(&mut self, view: &'static View) {
        let is_protected = |cell: Cell| cell.facts().seal == Seal::Protection;
        let pairs = view.cells().zip(view.cells().skip(1));
        let cuts = pairs.filter(|&(left, right)| is_protected(left) != is_protected(right)).count();
        let forgiven = view.cells().filter(|cell| cell.facts().state == State::Forgiven).count();
        self.set_mappings(view, 1 + cuts + 2 * forgiven);
    }

    /// Lets the program use a freed cell, on memory that no other block will see.
    pub(super) fn forgive(&mut self, cell: Cell) -> bool {
        let facts = cell.facts();
        let may_split = facts.state == State::Freed && self.budget.admits_splits(2);
        // SAFETY: the cell holds no block.
        if may_split && unsafe { replace_with_zeroes(cell.pages()) } {
            cell.record().set(Facts { state: State::Forgiven, seal: Seal::Open, ..facts });
            self.recount_mappings(cell.view);
        }
        cell.facts().state == State::Forgiven
    }
}
