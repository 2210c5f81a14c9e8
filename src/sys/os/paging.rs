//! What the core may do with a range of pages, and what every system promises in return.
//!
//! Any call may be refused at any time, as under `mlockall` or a seccomp filter. Filters and emulators also
//! answer advice with success and do nothing. So a call that takes advice either promises nothing, or checks.

use super::change::Change;
use super::memory;
use crate::sys::pages::{Access, Hint, Pages, Refused};

impl Pages {
    /// Maps `len` bytes of zeroes; `len` is a multiple of the page size.
    ///
    /// Pages without access take addresses only. They count as memory once [`Self::protect`] opens them.
    pub(crate) fn map(len: usize, access: Access) -> Option<Self> {
        memory::map(0, len, access)
    }

    /// The same at `start`, if the system agrees and nothing is there. Otherwise they may lie anywhere.
    pub(crate) fn map_near(start: usize, len: usize, access: Access) -> Option<Self> {
        memory::map(start, len, access)
    }

    /// As [`Self::map`], starting at a multiple of `align`.
    pub(crate) fn map_aligned(len: usize, align: usize, page: usize, access: Access) -> Option<Self> {
        debug_assert!(align.is_power_of_two() && align >= page);
        memory::map_aligned(len, align, page, access)
    }

    /// Gives back a whole mapping, any 64 KiB granules of one, or several that are adjacent.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing uses them again.
    pub(crate) unsafe fn unmap(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the pages up.
        unsafe { self.apply(Change::Unmap) }
    }

    /// Drops the memory but keeps the addresses, so that any access faults until [`Self::protect`] opens them.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs their contents.
    pub(crate) unsafe fn revoke(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.apply(Change::Revoke) }
    }

    /// Changes the access, and keeps the contents.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs the access that they lose.
    pub(crate) unsafe fn protect(self, access: Access) -> Result<(), Refused> {
        // SAFETY: the caller answers for the pages.
        unsafe { self.apply(Change::Protect(access)) }
    }

    /// Asks the system to take the memory. The pages keep their access, and each is then zero or unchanged.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs their contents.
    pub(crate) unsafe fn purge(self) {
        // SAFETY: the caller gives the contents up.
        let _ = unsafe { self.apply(Change::Purge) };
    }

    /// Gives the memory back. If that works, the pages read as zero once [`Self::protect`] has opened them again.
    ///
    /// # Safety
    /// As for [`Self::purge`].
    pub(crate) unsafe fn discard(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.apply(Change::Discard) }
    }

    /// Breaks up a huge page around the first page. Until then, none of it stops counting against a cgroup.
    ///
    /// # Safety
    /// As for [`Self::purge`].
    pub(crate) unsafe fn split_huge_page(self, page: usize) {
        // SAFETY: the caller gives the contents up. Linux splits a huge page of which a part is offered.
        let _ = unsafe { Self::at(self.start, page.min(self.len())).apply(Change::Offer) };
    }

    /// Lets the system take the memory whenever it is short. A write to a page takes that offer back.
    ///
    /// # Safety
    /// The pages are the caller's, and are zero.
    pub(crate) unsafe fn offer(self) {
        // SAFETY: the pages read as zero whether they are taken or not.
        let _ = unsafe { self.apply(Change::Offer) };
    }

    /// Makes the pages fault by markers in the page table, which cost no mapping.
    ///
    /// # Safety
    /// As for [`Self::revoke`].
    pub(in crate::sys) unsafe fn mark(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.apply(Change::Mark) }
    }

    /// Removes markers. The pages that had them read as zero.
    pub(in crate::sys) fn unmark(self) -> Result<(), Refused> {
        // SAFETY: the pages only gain access.
        unsafe { self.apply(Change::Unmark) }
    }

    /// Returns whether the system took the hint.
    pub(crate) fn hint(self, hint: Hint) -> bool {
        // SAFETY: no hint changes contents or access.
        unsafe { self.apply(Change::Hint(hint)) }.is_ok()
    }

    /// # Safety
    /// The caller can bear what `change` does to the pages.
    #[inline]
    unsafe fn apply(self, change: Change) -> Result<(), Refused> {
        debug_assert!((self.start | self.end).is_multiple_of(4096) && self.start <= self.end);
        // SAFETY: passed on to the caller.
        unsafe { memory::apply(self, change) }
    }
}
