//! What the kernel can do with a range of pages.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::call::call;
use crate::sys::pages::{Access, Hint, Pages, Refused, align_up};

const PRIVATE: usize = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
const NO_FILE: usize = usize::MAX;

const MADV_POPULATE_READ: i32 = 22;
const MADV_POPULATE_WRITE: i32 = 23;
const MADV_GUARD_INSTALL: i32 = 102;
const MADV_GUARD_REMOVE: i32 = 103;

static ADVICE_IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// From now on, whatever needs `madvise` is refused without a call.
pub(crate) fn forbid_advice() {
    ADVICE_IS_FORBIDDEN.store(true, Relaxed);
}

pub(super) fn protection(access: Access) -> usize {
    (match access {
        Access::None => libc::PROT_NONE,
        Access::Read => libc::PROT_READ,
        Access::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
    }) as usize
}

impl Pages {
    /// Maps `len` bytes of zeroes; `len` is a multiple of the page size.
    ///
    /// Pages without access take addresses only. They count as memory once [`Self::protect`] opens them.
    pub(crate) fn map(len: usize, access: Access) -> Option<Self> {
        // SAFETY: the kernel picks addresses that nothing else uses.
        let start = unsafe { call(libc::SYS_mmap, [0, len, protection(access), PRIVATE, NO_FILE]) };
        start.ok().map(|start| Self::at(start, len))
    }

    /// The same, starting at a multiple of `align`.
    pub(crate) fn map_aligned(len: usize, align: usize, page: usize, access: Access) -> Option<Self> {
        let exact = Self::map(len, access)?;
        if exact.start % align == 0 {
            return Some(exact);
        }
        // SAFETY: just mapped, and unused.
        let _ = unsafe { exact.unmap() };
        let loose = Self::map(len + align - page, access)?;
        let kept = Self::at(align_up(loose.start, align), len);
        for slop in [Self { end: kept.start, ..loose }, Self { start: kept.end, ..loose }] {
            if !slop.is_empty() {
                // SAFETY: just mapped, and not part of the result.
                let _ = unsafe { slop.unmap() };
            }
        }
        Some(kept)
    }

    /// # Safety
    /// The pages are the caller's, and nothing uses them again.
    pub(crate) unsafe fn unmap(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the pages up.
        unsafe { self.call(libc::SYS_munmap, [0; 3]) }
    }

    /// Drops the memory but keeps the addresses, so that any access faults.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs their contents.
    pub(crate) unsafe fn revoke(self) -> Result<(), Refused> {
        let flags = PRIVATE | libc::MAP_FIXED as usize;
        // SAFETY: the caller gives the pages up.
        unsafe { self.call(libc::SYS_mmap, [protection(Access::None), flags, NO_FILE]) }
    }

    /// # Safety
    /// The pages are the caller's, and nothing needs the access that they lose.
    pub(crate) unsafe fn protect(self, access: Access) -> Result<(), Refused> {
        // SAFETY: the caller answers for the pages.
        unsafe { self.call(libc::SYS_mprotect, [protection(access), 0, 0]) }
    }

    /// Gives the memory back. If that works the pages read as zero; if not, they may be unchanged.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs their contents.
    pub(crate) unsafe fn purge(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.advise(libc::MADV_DONTNEED) }
    }

    /// Lets the kernel take the memory whenever it is short. A write to a page takes that offer back.
    ///
    /// # Safety
    /// The pages are the caller's, and are zero.
    #[allow(dead_code)]
    pub(crate) unsafe fn offer(self) -> Result<(), Refused> {
        // SAFETY: the pages read as zero whether they are taken or not.
        unsafe { self.advise(libc::MADV_FREE) }
    }

    /// Makes the pages fault by markers in the page table, which cost no mapping.
    ///
    /// # Safety
    /// As for [`Self::revoke`].
    pub(in crate::sys) unsafe fn mark(self) -> Result<(), Refused> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.advise(MADV_GUARD_INSTALL) }
    }

    /// Removes markers. The pages that had them read as zero.
    pub(in crate::sys) fn unmark(self) -> Result<(), Refused> {
        // SAFETY: the pages only gain access.
        unsafe { self.advise(MADV_GUARD_REMOVE) }
    }

    /// Returns whether the kernel took the hint.
    pub(crate) fn hint(self, hint: Hint) -> bool {
        let advice = match hint {
            Hint::Huge => libc::MADV_HUGEPAGE,
            Hint::NotHuge => libc::MADV_NOHUGEPAGE,
            Hint::OmitFromCoreDumps => libc::MADV_DONTDUMP,
            Hint::PopulateForReading => MADV_POPULATE_READ,
            Hint::PopulateForWriting => MADV_POPULATE_WRITE,
        };
        // SAFETY: no hint changes contents or access.
        unsafe { self.advise(advice) }.is_ok()
    }

    /// # Safety
    /// The caller can bear what `advice` does to the pages.
    pub(super) unsafe fn advise(self, advice: i32) -> Result<(), Refused> {
        if ADVICE_IS_FORBIDDEN.load(Relaxed) {
            return Err(Refused);
        }
        // SAFETY: passed on to the caller.
        unsafe { self.call(libc::SYS_madvise, [advice as usize, 0, 0]) }
    }

    /// # Safety
    /// The call is sound with this range and these further arguments.
    unsafe fn call(self, number: libc::c_long, [a, b, c]: [usize; 3]) -> Result<(), Refused> {
        debug_assert!((self.start | self.end).is_multiple_of(4096) && self.start <= self.end);
        // SAFETY: passed on to the caller.
        unsafe { call(number, [self.start, self.len(), a, b, c]) }.map(drop).map_err(|_| Refused)
    }
}
