//! Growing, shrinking and moving a large block, without `mremap`.

use super::Large;
use super::extent::Extent;
use super::record::BlockRecord;
use crate::block::{Block, Request, Resize};
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::{Ground, LARGEST_WARM};
use crate::sys::arch::Cpu;
use crate::sys::pages::{Access, HUGE_PAGE, Pages, align_up};
use crate::sys::region::Region;

/// A block that grows by small steps gets up to a quarter of its size in padding, and at most this much, so
/// that its guard need not move at each step.
const MOST_PADDING: usize = 256 << 10;

/// A block that shrinks moves, if it would use less than one part in this many of what its extent has held.
const LEAST_SHARE: usize = 8;

/// A moving block gives up its old pages in steps of this size, so that it is never resident twice.
const MOVE_STEP: usize = HUGE_PAGE;

impl Large {
    /// Resizes a seized block where it is, if there is room and its extent would not be mostly waste.
    pub(super) fn resize(&self, record: &'static BlockRecord, request: Request) -> Result<Resize, Violation> {
        // The padding is checked in full at the free, so that small steps take linear time.
        record.edges().near(request.size, self.space.config.page).check(self.space.config)?;
        let old = record.header.block();
        let new = Block { size: request.size, ..old };
        let is_done = request.is_possible()
            && old.size != 0
            && new.start.is_multiple_of(request.align())
            && if new.size < old.size { self.shrink(record, new) } else { self.grow(record, new) };
        if !is_done {
            return Ok(Resize::MustMove { old_size: old.size });
        }
        record.describe(self.space, new);
        Ok(Resize::Done)
    }

    fn shrink(&self, record: &BlockRecord, new: Block) -> bool {
        let (space, config, extent) = (self.space, self.space.config, record.extent.get());
        let least = (config.settings.large_above / 2).max((extent.reach - new.start) / LEAST_SHARE);
        // The pages that it leaves are not checked again. A move reports any damage to them.
        if new.size < least || record.check(space).is_err() {
            return false;
        }
        // On open ground those pages would keep their marks.
        if record.may_be_marked.get() && (extent.ground == Ground::Open || !record.reopen()) {
            return false;
        }
        let end = align_up(new.end() + Canary::LEN, config.page);
        // SAFETY: the record is seized, and the block ends before `end` from now on.
        if end < extent.open.end && !record.change_extent(|extent| unsafe { extent.move_end(space, end) }) {
            return false;
        }
        // SAFETY: the bytes are open, and no longer the block's.
        config.wipe_touched_pages(unsafe { Region::new(new.end(), end - new.end()) });
        space.ledger.refund(record.header.block().size - new.size);
        true
    }

    fn grow(&self, record: &'static BlockRecord, new: Block) -> bool {
        let (space, growth) = (self.space, new.size - record.header.block().size);
        if space.ledger.charge(growth).is_err() {
            return false;
        }
        let canary = record.edges().after().before(Canary::LEN);
        if !record.change_extent(|extent| self.open_onward(record, extent, new, growth)) {
            space.ledger.refund(growth);
            return false;
        }
        space.config.cpu.wipe(canary);
        record.has_grown.set(true);
        space.ledger.note_peak();
        true
    }

    /// Opens the pages that a seized block needs to become `new`, and returns whether that worked.
    fn open_onward(
        &self,
        record: &'static BlockRecord,
        extent: &mut Extent,
        new: Block,
        growth: usize,
    ) -> bool {
        let (space, page) = (self.space, self.space.config.page);
        let needed = align_up(new.end() + Canary::LEN, page);
        if needed <= extent.open.end {
            return true;
        }
        let padding = (new.size / 4).min(MOST_PADDING);
        let end = if growth < padding { align_up(needed + padding, page) } else { needed };
        if needed + page > extent.all.end {
            // Addresses are granted where memory is not, and would be entered in the map for nothing.
            let has_memory =
                growth <= LARGEST_WARM || Pages::could_map(align_up(growth, page), Access::ReadWrite);
            let Some(more) = has_memory.then(|| extent.extend(space, end)).flatten() else { return false };
            space.map.assign(more, record.entry());
        }
        let end = end.min(extent.all.end - page);
        if end > extent.warm.end {
            space.idle.note_fresh(end - extent.warm.end, &mut self.registry.lock().given_back);
        }
        // SAFETY: the record is seized, and no page is closed.
        unsafe { extent.move_end(space, end) }
    }

    /// Copies a block's bytes to a new large one. With `purge`, the old ones are left undefined.
    ///
    /// # Safety
    /// Both blocks are the caller's and have `len` bytes, and the new one is all zero.
    pub(crate) unsafe fn transfer(&self, from: usize, to: usize, len: usize, purge: bool) {
        let config = self.space.config;
        // SAFETY: passed on to the caller.
        for step in unsafe { Region::new(from, len) }.pieces(MOVE_STEP) {
            // What the program never touched should take no memory in the new block either.
            for piece in step.pieces(config.page).filter(|&piece| config.is_touched(piece)) {
                let target = to + (piece.start() - from);
                // SAFETY: the same offsets lie in both blocks.
                unsafe {
                    (target as *mut u8).copy_from_nonoverlapping(piece.start() as *const u8, piece.len())
                };
            }
            let copied = Pages::within(step.start(), step.start() + step.len(), config.page);
            if purge && len > MOVE_STEP && !copied.is_empty() {
                // SAFETY: the pages lie inside the old block, and hold no part of its edges.
                let _ = unsafe { copied.discard() };
            }
        }
    }
}
