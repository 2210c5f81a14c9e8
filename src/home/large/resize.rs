//! Growing, shrinking and moving a large block, without `mremap`.

use super::record::Record;
use super::{Large, clear};
use crate::block::{Block, Request, Resize};
use crate::report::Violation;
use crate::secret::Canary;
use crate::sys::arch::Cpu;
use crate::sys::pages::{HUGE_PAGE, Pages, align_up};
use crate::sys::region::Region;

/// A block that grows by small steps gets up to a quarter of its size in padding, and at most this much, so
/// that its guard need not move at each step.
const MOST_PADDING: usize = 256 << 10;

/// A moving block gives up its old pages in steps of this size, so that it is never resident twice.
const MOVE_STEP: usize = HUGE_PAGE;

impl Large {
    /// Resizes a seized block where it is, if its mapping has room and would not be mostly waste.
    pub(super) fn resize(&self, record: &Record, request: Request) -> Result<Resize, Violation> {
        // The padding is checked in full at the free, so that small steps take linear time.
        record.edges().near(request.size, self.space.config.page).check(self.space.config)?;
        let old_size = record.header.block().size;
        Ok(self.move_end(record, request).map_or(Resize::MustMove { old_size }, |()| Resize::Done))
    }

    fn move_end(&self, record: &Record, request: Request) -> Option<()> {
        let (space, config, mut mapping) = (self.space, self.space.config, record.mapping.get());
        let (old, bytes) = (record.header.block(), record.edges().bytes);
        let new = Block { size: request.size, ..old };
        let is_wasteful = new.size < old.size && new.size < config.settings.large_above / 2;
        if is_wasteful || !request.is_possible() || !new.start.is_multiple_of(request.align()) {
            return None;
        }
        let (needed, last) = (align_up(new.end() + Canary::LEN, config.page), mapping.all.end - config.page);
        let growth = new.size.saturating_sub(old.size);
        if needed > last || space.ledger.charge(growth).is_err() {
            return None;
        }
        let from_block = bytes.from(old.start - bytes.start());
        if new.size < old.size {
            // The pages that it leaves are not checked again.
            if config.first_nonzero(from_block.from(old.size + Canary::LEN)).is_some()
                && config.settings.canary
            {
                return None;
            }
            let tail = from_block.from(new.size);
            if tail.len() > new.size / 4 {
                clear::release(config, tail.before(old.size + Canary::LEN - new.size));
            } else {
                config.wipe_touched_pages(tail);
            }
            // SAFETY: the record is seized, and the block ends before `needed` from now on.
            if needed < mapping.open.end && !unsafe { mapping.move_end(space, needed) } {
                space.guards.count_skipped();
            }
            space.ledger.refund(old.size - new.size);
        } else {
            let padding = (new.size / 4).min(MOST_PADDING);
            let end =
                if growth < padding { align_up(needed + padding, config.page).min(last) } else { needed };
            // SAFETY: the record is seized, and no page is closed.
            if needed > mapping.open.end && !unsafe { mapping.move_end(space, end) } {
                space.ledger.refund(growth);
                return None;
            }
            config.cpu.wipe(from_block.from(old.size).before(Canary::LEN));
            record.has_grown.set(true);
            space.ledger.note_peak();
        }
        record.mapping.set(mapping);
        record.describe(space, new);
        Some(())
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
            if purge && len > MOVE_STEP {
                // SAFETY: the pages lie inside the old block, and have been copied.
                let _ =
                    unsafe { Pages::within(step.start(), step.start() + step.len(), config.page).purge() };
            }
        }
    }
}
