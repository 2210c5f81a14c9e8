//! One large block's addresses, and the state of their pages.
//!
//! ```text
//! | play | guard | zeroes | block | canary | zeroes | guard | spare | room to grow |
//!                |<------------- open ------------>|
//!                |<--------------------- warm --------------------->|
//! ```
//!
//! On closed ground all but the open pages lack access, and only the warm ones count as committed. That takes
//! from the budget of mappings. Past it, extents lie on open ground, with a guard page on each side of the block.

use super::clear;
use crate::block::Block;
use crate::home::edges::Edges;
use crate::home::enclosure::Enclosure;
use crate::space::{GRANULE, Ground, Shape, Space};
use crate::sys::guard::Guard;
use crate::sys::pages::{Access, HUGE_PAGE, Hint, Pages, align_down, align_up};
use crate::sys::region::Region;

/// Advice for the middle of the open pages cuts them in three, and growing or reusing them may add to that.
const SPLITS_FOR_HUGE_PAGES: u8 = 2;

/// Each method that changes pages needs the extent to be the caller's, and its value to be the current one.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) all: Pages,
    /// The pages of the block, or of the last one.
    pub(super) open: Pages,
    /// The pages that may have memory. Those outside a live block are zero.
    pub(super) warm: Pages,
    /// The highest end that the open pages have ever had.
    pub(super) reach: usize,
    pub(super) ground: Ground,
    /// The pages for which huge ones have been asked.
    pub(super) huge: Pages,
    has_paid_for_huge_pages: bool,
    /// What it has taken from the budget of mappings, besides its guards.
    splits: u8,
    guards: [Guard; 2],
}

impl Extent {
    /// Takes addresses. On closed ground that fails once the budget is spent.
    pub(super) fn take(space: &Space, shape: Shape, ground: Ground) -> Option<Self> {
        // An extent that lies apart has no neighbours to share its closed pages' mappings with.
        let splits = if ground == Ground::Open { 0 } else { 1 + u8::from(shape.is_apart) };
        space.guards.claim_splits(splits.into()).then_some(())?;
        let Some(all) = space.take_range(shape, ground) else {
            space.guards.refund_splits(splits.into());
            return None;
        };
        space.guards.count_placed(if ground == Ground::Closed { 2 } else { 0 });
        Some(Self { all, reach: all.start, ground, splits, ..Self::default() })
    }

    /// The pages that `block` needs. Where a guard may be missing, they include the checked bytes before it.
    pub(super) fn pages_for(&self, block: Block, page: usize) -> Pages {
        if block.size == 0 && block.start.is_multiple_of(page) {
            // An empty block starts on its guard, so that any use of it faults.
            return Pages::at(block.start - page, page);
        }
        let front = if self.ground == Ground::Closed { 0 } else { Edges::FRONT };
        let room = Pages { start: align_down(block.start - front, page), end: self.all.end - page };
        Enclosure::padded(block, room, page).pages
    }

    /// Opens `pages` for a new block, and returns whether that worked.
    ///
    /// # Safety
    /// The extent is the caller's, and is new or closed.
    pub(super) unsafe fn open(&mut self, space: &Space, pages: Pages) -> bool {
        let page = space.config.page;
        debug_assert!(self.all.start + page <= pages.start && pages.end + page <= self.all.end);
        let (is_new, last_guards) = (self.open.is_empty(), self.guard_pages(page));
        // SAFETY: no block is there. The pages only gain access, and the guards lie outside the open ones.
        unsafe {
            if pages.end < self.warm.start {
                self.drop_memory_from(space, self.warm.start);
            }
            self.drop_memory(
                space,
                Pages { end: pages.start.max(self.warm.start).min(self.warm.end), ..self.warm },
            );
            let warm_end = if self.warm.is_empty() { pages.end } else { self.warm.end.max(pages.end) };
            (self.open, self.warm) = (pages, Pages { end: warm_end, ..pages });
            self.reach = self.reach.max(pages.end);
            if self.ground == Ground::Closed {
                return pages.protect(Access::ReadWrite).is_ok();
            }
            if !is_new && self.all.protect(Access::ReadWrite).is_err() {
                return false;
            }
            // All go before any comes, since the new one in front may lie where the old one behind did.
            let guard_pages = self.guard_pages(page);
            for ((last, now), guard) in last_guards.into_iter().zip(guard_pages).zip(&mut self.guards) {
                if last != now {
                    if !space.guards.remove(last, *guard) {
                        return false;
                    }
                    *guard = Guard::Skipped;
                }
            }
            for (now, guard) in guard_pages.into_iter().zip(&mut self.guards) {
                if *guard == Guard::Skipped {
                    *guard = space.guards.install(now);
                }
            }
        }
        true
    }

    fn guard_pages(&self, page: usize) -> [Pages; 2] {
        [self.open.start.saturating_sub(page), self.open.end].map(|start| Pages::at(start, page))
    }

    pub(super) fn has_huge_pages_at(&self, wanted: Pages) -> bool {
        self.huge == wanted || self.huge.is_empty() && wanted.is_empty()
    }

    /// Asks for huge pages in `wanted` alone, if the budget lasts.
    pub(super) fn advise(&mut self, space: &Space, wanted: Pages) {
        if self.has_huge_pages_at(wanted) || self.ground == Ground::Open {
            return;
        }
        if !self.has_paid_for_huge_pages {
            // Guards need the budget more.
            if !space.guards.has_half_its_budget() || !space.guards.claim_splits(SPLITS_FOR_HUGE_PAGES.into())
            {
                return;
            }
            (self.has_paid_for_huge_pages, self.splits) = (true, self.splits + SPLITS_FOR_HUGE_PAGES);
        }
        self.warm.hint(Hint::NotHuge);
        if !wanted.is_empty() {
            wanted.hint(Hint::Huge);
        }
        self.huge = wanted;
    }

    /// Takes the addresses up to `end` and its guard, if they are free. Returns those that are new.
    pub(super) fn extend(&mut self, space: &Space, end: usize) -> Option<Pages> {
        let more = Pages { start: self.all.end, end: align_up(end + space.config.page, GRANULE) };
        space.take_onward(more, self.ground).then(|| self.all.end = more.end).map(|()| more)
    }

    /// Moves the end of the open pages, and returns whether that worked. Pages that are left lose their contents.
    ///
    /// # Safety
    /// The extent is the caller's, and nothing uses the pages that this closes.
    pub(super) unsafe fn move_end(&mut self, space: &Space, end: usize) -> bool {
        let (old, page) = (self.open.end, space.config.page);
        debug_assert!(self.open.start < end && end != old && end + page <= self.all.end);
        // SAFETY: the pages are in the extent, the caller answers for them, and the guard was put at `old`.
        unsafe {
            if self.ground == Ground::Open && !space.guards.remove(Pages::at(old, page), self.guards[1]) {
                return false;
            }
            let has_moved = match self.ground {
                _ if end > old => Pages { start: old, end }.protect(Access::ReadWrite).is_ok(),
                Ground::Closed => self.drop_memory_from(space, end),
                Ground::Open => {
                    clear::release(space.config, Pages { start: end, end: old });
                    self.drop_memory_from(space, end)
                }
            };
            if has_moved {
                (self.open.end, self.warm.end) = (end, self.warm.end.max(end));
                self.reach = self.reach.max(end);
            }
            if self.ground == Ground::Open {
                self.guards[1] = space.guards.install(Pages::at(self.open.end, page));
            }
            has_moved
        }
    }

    /// Makes every access fault, but keeps the memory. Returns whether that worked.
    ///
    /// # Safety
    /// The extent is the caller's, and its block is freed and wiped.
    pub(super) unsafe fn close(&mut self, space: &Space) -> bool {
        if self.ground == Ground::Closed {
            // SAFETY: passed on to the caller.
            return unsafe { self.open.protect(Access::None) }.is_ok();
        }
        let sides = [Pages { end: self.open.start, ..self.all }, Pages { start: self.open.end, ..self.all }];
        let (is_guarded, guard_pages) =
            (!self.guards.contains(&Guard::Skipped), self.guard_pages(space.config.page));
        // SAFETY: passed on to the caller. The guards are where `open` or `move_end` put them.
        unsafe {
            // Markers can stay for the next block, which is often as long.
            let needless = if self.guards == [Guard::Marker; 2] { &mut [] } else { &mut self.guards[..] };
            for (pages, guard) in guard_pages.into_iter().zip(needless) {
                if !space.guards.remove(pages, *guard) {
                    return false;
                }
                *guard = Guard::Skipped;
            }
            // A neighbour may have spilled there.
            for side in sides.into_iter().filter(|_| !is_guarded) {
                clear::release(space.config, side);
            }
            self.all.protect(Access::None).is_ok()
        }
    }

    /// Gives back the memory from `start` on. Returns false if the pages are still open on closed ground.
    ///
    /// # Safety
    /// The extent is the caller's, and no block uses those pages. On open ground they are zero.
    pub(super) unsafe fn drop_memory_from(&mut self, space: &Space, start: usize) -> bool {
        debug_assert!(start >= self.warm.start);
        // Going on to the end frees the page tables too, which would be in the way of huge pages.
        // SAFETY: passed on to the caller.
        let is_dropped =
            start >= self.warm.end || unsafe { self.drop_memory(space, Pages { start, ..self.all }) };
        if is_dropped {
            self.warm.end = self.warm.end.min(start);
            self.huge.end = self.huge.end.min(start.max(self.huge.start));
        }
        is_dropped
    }

    /// # Safety
    /// As for [`Self::drop_memory_from`].
    unsafe fn drop_memory(&self, space: &Space, pages: Pages) -> bool {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.ground {
                _ if pages.is_empty() => {}
                Ground::Open => pages.purge(),
                Ground::Closed => {
                    if pages.start > self.warm.start && self.warm.len() >= HUGE_PAGE {
                        // This loses no data, which a shrink that is then refused still needs.
                        Pages::at(pages.start, space.config.page).hint(Hint::Cold);
                    }
                    return pages.revoke().is_ok();
                }
            }
        }
        true
    }

    /// Makes every access fault, and drops the memory with all that the kernel was told about the pages.
    ///
    /// If that is refused, the pages stay warm, and [`Self::give_back`] will not let them be used again.
    ///
    /// # Safety
    /// The extent is the caller's, and holds no block. With `is_readable`, its open pages have access.
    pub(super) unsafe fn revoke(&mut self, space: &Space, is_readable: bool) {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.all.revoke().is_ok() {
                self.refund(space);
                self.warm = Pages::default();
                return;
            }
            self.warm = self.all;
            self.all.purge();
            if self.all.protect(Access::None).is_err() {
                space.guards.count_skipped();
                if is_readable {
                    space.config.wipe_touched_pages(Region::new(self.open.start, self.open.len()));
                }
            }
        }
    }

    /// Makes a revoked extent on open ground cost no mapping, until it is revoked again. It gets a guard instead.
    ///
    /// # Safety
    /// The extent is the caller's.
    pub(super) unsafe fn merge_with_ground(&mut self, space: &Space) {
        debug_assert!(self.ground == Ground::Open);
        // SAFETY: passed on to the caller.
        if self.warm.is_empty() && unsafe { self.all.protect(Access::ReadWrite) }.is_ok() {
            self.all.hint(Hint::NotHuge);
            // SAFETY: as above.
            self.guards[0] = unsafe { space.guards.install(self.all) };
        }
    }

    /// Splits off the addresses beyond `end` and its guard, which have no memory.
    pub(super) fn split_off(&mut self, page: usize, end: usize) -> Self {
        debug_assert!(end >= self.warm.end);
        let all = Pages { start: align_up(end + page, GRANULE).min(self.all.end), end: self.all.end };
        let rest = Self { all, reach: self.reach.max(all.start), ground: self.ground, ..Self::default() };
        (self.all.end, self.reach) = (all.start, self.reach.min(end));
        rest
    }

    /// # Safety
    /// The extent is the caller's, holds no block, and is not used again.
    pub(super) unsafe fn give_back(mut self, space: &Space) {
        self.refund(space);
        // SAFETY: passed on to the caller. Pages that are not warm have not been opened, or were revoked.
        unsafe {
            if self.warm.is_empty() {
                space.give_range(self.all, self.ground)
            } else {
                space.unmap_pages(self.all)
            }
        }
    }

    fn refund(&mut self, space: &Space) {
        space.guards.refund_splits(core::mem::take(&mut self.splits).into());
        for guard in core::mem::take(&mut self.guards) {
            space.guards.forget(guard);
        }
    }
}
