//! One large block's addresses, and the part of them that can be accessed.
//!
//! ```text
//! | play | guard | zeroes | block | canary | zeroes | guard | room to grow |
//!                |<------------- open ------------>|
//! ```

use crate::space::{GRANULE, Space};
use crate::sys::guard::Guard;
use crate::sys::pages::{Access, Pages, align_up};

/// What makes the pages around the open ones fault.
#[derive(Clone, Copy)]
enum Fence {
    /// They have no access, so they count as addresses only. This takes from the budget of mappings.
    Reserved,
    /// They are ordinary memory, but for one guard page on each side.
    Guards([Guard; 2]),
}

#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) all: Pages,
    pub(super) open: Pages,
    /// The highest end that the open pages have ever had.
    pub(super) reach: usize,
    fence: Fence,
}

impl Default for Mapping {
    fn default() -> Self {
        Self {
            all: Pages::default(),
            open: Pages::default(),
            reach: 0,
            fence: Fence::Guards([Guard::Skipped; 2]),
        }
    }
}

impl Mapping {
    /// Maps `len` bytes of zeroes at a multiple of `align`, and opens those at the offsets `open`, which leave
    /// at least a page on each side.
    pub(super) fn new(space: &Space, len: usize, align: usize, open: Pages) -> Option<Self> {
        let (len, align, page) = (align_up(len, GRANULE), align.max(GRANULE), space.config.page);
        debug_assert!(open.start >= page && open.end + page <= len);
        let within = |all: Pages| Pages::at(all.start + open.start, open.len());
        if space.guards.claim_split() {
            // SAFETY: the pages are in the new mapping, and only gain access.
            let unlock = |all| unsafe { within(all).protect(Access::ReadWrite) }.is_ok();
            if let Some(all) = space.map_pages_with(len, align, Access::None, unlock) {
                space.guards.count_placed(2);
                return Some(Self { all, open: within(all), reach: within(all).end, fence: Fence::Reserved });
            }
            space.guards.forget(Guard::Protection);
        }
        let all = space.map_pages(len, align)?;
        let open = within(all);
        // SAFETY: both pages are in the new mapping, outside the open ones.
        let guards =
            [open.start - page, open.end].map(|at| unsafe { space.guards.install(Pages::at(at, page)) });
        Some(Self { all, open, reach: open.end, fence: Fence::Guards(guards) })
    }

    /// Moves the end of the open pages, and returns whether that worked.
    ///
    /// # Safety
    /// The mapping is the caller's, and nothing uses the pages that this closes.
    pub(super) unsafe fn move_end(&mut self, space: &Space, end: usize) -> bool {
        let (old, page) = (self.open.end, space.config.page);
        debug_assert!(self.open.start < end && end + page <= self.all.end);
        // SAFETY: the pages are in the mapping, the caller answers for them, and `back` was put at `old`.
        let moved = unsafe {
            match &mut self.fence {
                Fence::Reserved if end > old => Pages { start: old, end }.protect(Access::ReadWrite).is_ok(),
                Fence::Reserved => Pages { start: end, end: old }.protect(Access::None).is_ok(),
                Fence::Guards([_, back]) => {
                    let removed = space.guards.remove(Pages::at(old, page), *back);
                    if removed {
                        *back = space.guards.install(Pages::at(end, page));
                    }
                    removed
                }
            }
        };
        if moved {
            (self.open.end, self.reach) = (end, self.reach.max(end));
        }
        moved
    }

    pub(super) fn can_close(&self) -> bool {
        matches!(self.fence, Fence::Reserved)
    }

    /// Makes every access fault, but keeps the memory. Returns whether that worked.
    ///
    /// # Safety
    /// The mapping is the caller's, and its block is freed.
    pub(super) unsafe fn close(&self) -> bool {
        // SAFETY: passed on to the caller.
        self.can_close() && unsafe { self.open.protect(Access::None) }.is_ok()
    }

    /// Undoes [`Self::close`] for the pages at the offsets `open`, and returns whether that worked.
    ///
    /// # Safety
    /// The mapping is the caller's, and is closed.
    pub(super) unsafe fn reopen(&mut self, open: Pages) -> bool {
        debug_assert!(open.start > 0 && open.end < self.all.len());
        self.open = Pages::at(self.all.start + open.start, open.len());
        self.reach = self.reach.max(self.open.end);
        // SAFETY: the pages are in the mapping, and only gain access.
        unsafe { self.open.protect(Access::ReadWrite) }.is_ok()
    }

    /// Drops the memory and makes every access fault. Returns whether that worked.
    ///
    /// # Safety
    /// As for [`Self::close`].
    pub(super) unsafe fn revoke(&mut self, space: &Space) -> bool {
        // SAFETY: passed on to the caller.
        let revoked = unsafe { self.all.revoke() }.is_ok();
        if revoked {
            self.refund_fence(space);
        }
        revoked
    }

    /// # Safety
    /// As for [`Self::close`].
    pub(super) unsafe fn unmap(mut self, space: &Space) {
        // SAFETY: passed on to the caller.
        unsafe { space.unmap_pages(self.all) };
        self.refund_fence(space);
    }

    /// Unmaps the room beyond `end` and its guard, and returns how much that was.
    ///
    /// # Safety
    /// The mapping is the caller's.
    pub(super) unsafe fn unmap_beyond(&mut self, space: &Space, end: usize) -> usize {
        debug_assert!(end >= self.open.end);
        let room = Pages { start: align_up(end + space.config.page, GRANULE), end: self.all.end };
        (self.all.end, self.reach) = (room.start, self.reach.min(end));
        // SAFETY: the pages lie beyond the block and its guard.
        unsafe { space.unmap_pages(room) };
        room.len()
    }

    fn refund_fence(&mut self, space: &Space) {
        let guards = match core::mem::replace(&mut self.fence, Self::default().fence) {
            Fence::Reserved => [Guard::Protection, Guard::Skipped],
            Fence::Guards(guards) => guards,
        };
        for guard in guards {
            space.guards.forget(guard);
        }
    }
}
