//! Growing, shrinking and moving a large block, without `mremap`.

use super::Large;
use super::record::{Record, pages_of};
use crate::block::{Block, Kind, Request, Resize};
use crate::report::Violation;
use crate::secret::Canary;
use crate::sys::pages::{HUGE_PAGE, Pages};
use crate::sys::region::Region;

/// A moving block gives up its old pages in steps of this size, so that it is never resident twice.
const MOVE_STEP: usize = HUGE_PAGE;

impl Large {
    /// Resizes the block where it is, if its mapping has room and would not be mostly waste.
    pub(super) fn resize(
        &self,
        (record, made): (&Record, Kind),
        request: Request,
    ) -> Result<Resize, Violation> {
        let old_size = record.header.block().size;
        let resized = record
            .edges(self.space.config)
            .check(self.space.config)
            .map(|()| self.move_end(record, request).is_some());
        record.header.mark_live(if resized == Ok(true) { request.kind() } else { made });
        Ok(if resized? { Resize::Done } else { Resize::MustMove { old_size } })
    }

    fn move_end(&self, record: &Record, request: Request) -> Option<()> {
        let (space, config, mapping) = (self.space, self.space.config, record.mapping.get());
        let (old, new) = (record.header.block(), Block { size: request.size, ..record.header.block() });
        let wasteful =
            new.size < old.size && new.size < (mapping.len() / 4).max(config.settings.large_above / 2);
        if wasteful || !request.is_possible() || new.start & (request.align() - 1) != 0 {
            return None;
        }
        let guard_after = |block| Pages::at(pages_of(block, config.page).end, config.page);
        let (growth, [front, mut back]) = (new.size.saturating_sub(old.size), record.guards.get());
        if guard_after(new).end > mapping.end || space.ledger.charge(growth).is_err() {
            return None;
        }
        let moves = guard_after(new) != guard_after(old);
        // SAFETY: `back` is the guard that was put there.
        if moves && !unsafe { space.guards.remove(guard_after(old), back) } {
            space.ledger.refund(growth);
            return None;
        }
        let bytes = record.edges(config).bytes;
        let from_block = bytes.from(old.start - bytes.start());
        self.clear(from_block.before(old.size + Canary::LEN).from(old.size.min(new.size)));
        if moves {
            // SAFETY: the page is in the mapping, past the block.
            back = unsafe { space.guards.install(guard_after(new)) };
            record.guards.set([front, back]);
        }
        space.ledger.refund(old.size.saturating_sub(new.size));
        space.ledger.note_peak();
        // SAFETY: the block's pages are in the mapping, and no guard is left among them.
        unsafe { record.describe(config, new, space.random().below(1 << 32) as u32) };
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
            for run in config.touched_pages(step) {
                let target = to + (run.start() - from);
                // SAFETY: the same offsets lie in both blocks.
                unsafe { (target as *mut u8).copy_from_nonoverlapping(run.start() as *const u8, run.len()) };
            }
            if purge {
                // SAFETY: the pages lie inside the old block, and have been copied.
                let _ =
                    unsafe { Pages::within(step.start(), step.start() + step.len(), config.page).purge() };
            }
        }
    }
}
