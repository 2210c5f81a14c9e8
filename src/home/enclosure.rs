//! A block on pages of its own, next to which every access faults.
//!
//! ```text
//! guard after:   | no access | zeroes | block | less than the alignment | no access |
//! guard before:  | no access | block | canary | zeroes                  | no access |
//! padded:        | no access | zeroes | block | canary | zeroes         | no access |
//! ```
//!
//! So a write to one of the bytes just outside the block either faults, or is found by [`Edges::check`].

use super::edges::Edges;
use crate::block::Block;
use crate::secret::Canary;
use crate::sys::pages::{Access, Pages, Refused, align_down, align_up};
use crate::sys::region::Region;

/// The end of a block that touches its guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Side {
    #[default]
    After,
    Before,
}

/// A block, and the pages that have access while it is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Enclosure {
    pub(crate) block: Block,
    pub(crate) pages: Pages,
}

impl Enclosure {
    /// Places a block in the pages from `first` on, as near to the guard on `side` as `align` allows.
    ///
    /// An empty block gets no page, so that any use of it faults.
    #[inline(always)]
    pub(crate) fn against(side: Side, first: usize, size: usize, align: usize, page: usize) -> Self {
        debug_assert!(first.is_multiple_of(page) && align.is_power_of_two() && align <= page);
        let pages = Pages::at(first, align_up(size, page));
        let start = match side {
            Side::After => align_down(pages.end - size, align),
            Side::Before => pages.start,
        };
        Self { block: Block { start, size }, pages }
    }

    /// Only the pages that the block touches: what [`Self::against`] gave it.
    #[inline(always)]
    pub(crate) fn bare(block: Block, page: usize) -> Self {
        Self { block, pages: Pages::around(block.start, block.end(), page) }
    }

    /// Also the pages of the whole canary, and of the checked bytes before the block that lie in `room`.
    #[inline(always)]
    pub(crate) fn padded(block: Block, room: Pages, page: usize) -> Self {
        debug_assert!(room.start <= block.start && block.end() + Canary::LEN <= room.end);
        let front = block.start.saturating_sub(Edges::FRONT).max(room.start);
        Self { block, pages: Pages::around(front, block.end() + Canary::LEN, page) }
    }

    /// # Safety
    /// The pages are mapped, and the caller's.
    #[inline(always)]
    pub(crate) unsafe fn open(self) -> Result<(), Refused> {
        // SAFETY: passed on to the caller.
        self.change(|pages| unsafe { pages.protect(Access::ReadWrite) })
    }

    /// Makes every access fault, but keeps the memory.
    ///
    /// # Safety
    /// As for [`Self::open`], and the block has been freed.
    #[inline(always)]
    pub(crate) unsafe fn close(self) -> Result<(), Refused> {
        // SAFETY: passed on to the caller.
        self.change(|pages| unsafe { pages.protect(Access::None) })
    }

    /// Makes every access fault, and drops the memory.
    ///
    /// # Safety
    /// As for [`Self::close`].
    #[inline(always)]
    pub(crate) unsafe fn revoke(self) -> Result<(), Refused> {
        // SAFETY: passed on to the caller.
        self.change(|pages| unsafe { pages.revoke() })
    }

    #[inline(always)]
    fn change(self, call: impl FnOnce(Pages) -> Result<(), Refused>) -> Result<(), Refused> {
        if self.pages.is_empty() { Ok(()) } else { call(self.pages) }
    }

    /// # Safety
    /// The pages stay open while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn bytes(self) -> Region {
        debug_assert!(self.pages.start <= self.block.start && self.block.end() <= self.pages.end);
        // SAFETY: passed on to the caller.
        unsafe { Region::new(self.pages.start, self.pages.len()) }
    }

    /// # Safety
    /// As for [`Self::bytes`].
    pub(crate) unsafe fn edges(self, nonce: u32) -> Edges {
        // SAFETY: passed on to the caller.
        Edges { bytes: unsafe { self.bytes() }, block: self.block, nonce }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 4096;
    const FIRST: usize = 16 * PAGE;

    #[test]
    fn a_block_touches_its_guard_and_its_pages_can_be_found_again() {
        for size in [0, 1, 7, 24, 100, PAGE - 1, PAGE, PAGE + 1, 3 * PAGE] {
            for align in [1, 4, 16, 256, PAGE] {
                let [after, before] = [Side::After, Side::Before]
                    .map(|side| Enclosure::against(side, FIRST, size, align, PAGE));
                assert!(
                    after.block.start.is_multiple_of(align) && after.pages.end - after.block.end() < align
                );
                assert_eq!(before.block.start, before.pages.start);
                for enclosure in [after, before] {
                    assert_eq!(enclosure.pages.is_empty(), size == 0);
                    assert_eq!(Enclosure::bare(enclosure.block, PAGE), enclosure);
                }
            }
        }
    }

    #[test]
    fn padding_reaches_into_the_next_pages_but_not_out_of_the_room() {
        let (room, block) = (Pages::at(FIRST, 4 * PAGE), Block { start: FIRST + PAGE, size: PAGE });
        assert_eq!(Enclosure::padded(block, room, PAGE).pages, Pages::at(FIRST, 3 * PAGE));
        let first = Block { start: FIRST, ..block };
        assert_eq!(Enclosure::padded(first, room, PAGE).pages, Pages::at(FIRST, 2 * PAGE));
    }
}
