//! Ranges of address space, and what the kernel can do with them.

use super::call::{Errno, call};

/// The size of a transparent huge page where base pages are 4 KiB.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A range of whole pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pages {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Access {
    None = libc::PROT_NONE,
    Read = libc::PROT_READ,
    ReadWrite = libc::PROT_READ | libc::PROT_WRITE,
}

/// Advice that leaves the contents of the pages as they are.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Hint {
    Huge = libc::MADV_HUGEPAGE,
    NotHuge = libc::MADV_NOHUGEPAGE,
    OmitFromCoreDumps = libc::MADV_DONTDUMP,
    PopulateForReading = 22,
    PopulateForWriting = 23,
}

const PRIVATE: usize = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
const NO_FILE: usize = usize::MAX;

impl Pages {
    /// Maps `len` bytes of zeroes; `len` is a multiple of the page size.
    pub(crate) fn map(len: usize) -> Option<Self> {
        // SAFETY: the kernel picks addresses that nothing else uses.
        let start = unsafe { call(libc::SYS_mmap, [0, len, Access::ReadWrite as usize, PRIVATE, NO_FILE]) };
        start.ok().map(|start| Self::at(start, len))
    }

    pub(crate) fn could_map(len: usize) -> bool {
        // SAFETY: just mapped, and unused.
        Self::map(len).map(|probe| unsafe { probe.unmap() }).is_some()
    }

    /// Maps `len` bytes of zeroes that start at a multiple of `align`.
    pub(crate) fn map_aligned(len: usize, align: usize, page: usize) -> Option<Self> {
        let exact = Self::map(len)?;
        if exact.start % align == 0 {
            return Some(exact);
        }
        // SAFETY: just mapped, and unused.
        let _ = unsafe { exact.unmap() };
        let loose = Self::map(len + align - page)?;
        let kept = Self::at(align_up(loose.start, align), len);
        for slop in [Self { end: kept.start, ..loose }, Self { start: kept.end, ..loose }] {
            if !slop.is_empty() {
                // SAFETY: just mapped, and not part of the result.
                let _ = unsafe { slop.unmap() };
            }
        }
        Some(kept)
    }

    pub(crate) const fn at(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    /// The whole units of size `unit` between two addresses, which may be none.
    pub(crate) fn within(start: usize, end: usize, unit: usize) -> Self {
        let start = align_up(start, unit);
        Self { start, end: align_down(end, unit).max(start) }
    }

    /// The units of size `unit` that the bytes between two addresses touch.
    pub(crate) fn around(start: usize, end: usize, unit: usize) -> Self {
        Self { start: align_down(start, unit), end: align_up(end, unit) }
    }

    pub(crate) const fn len(self) -> usize {
        self.end - self.start
    }

    pub(crate) const fn is_empty(self) -> bool {
        self.end == self.start
    }

    /// # Safety
    /// The pages are the caller's, and nothing uses them again.
    pub(crate) unsafe fn unmap(self) -> Result<(), Errno> {
        // SAFETY: the caller gives the pages up.
        unsafe { call(libc::SYS_munmap, [self.start, self.len()]) }.map(drop)
    }

    /// Drops the memory but keeps the addresses, so that any access faults.
    ///
    /// # Safety
    /// As for [`Self::unmap`].
    pub(crate) unsafe fn revoke(self) -> Result<(), Errno> {
        let flags = PRIVATE | (libc::MAP_FIXED | libc::MAP_NORESERVE) as usize;
        // SAFETY: the caller gives the pages up.
        unsafe { call(libc::SYS_mmap, [self.start, self.len(), Access::None as usize, flags, NO_FILE]) }
            .map(drop)
    }

    /// # Safety
    /// The pages are the caller's, and nothing needs the access that they lose.
    pub(crate) unsafe fn protect(self, access: Access) -> Result<(), Errno> {
        // SAFETY: the caller answers for the pages.
        unsafe { call(libc::SYS_mprotect, [self.start, self.len(), access as usize]) }.map(drop)
    }

    /// Gives the memory back. If that works the pages read as zero; if not, they are unchanged.
    ///
    /// # Safety
    /// The pages are the caller's, and nothing needs their contents.
    pub(crate) unsafe fn purge(self) -> Result<(), Errno> {
        // SAFETY: the caller gives the contents up.
        unsafe { self.advise(libc::MADV_DONTNEED) }
    }

    /// Returns whether the kernel took the hint.
    pub(crate) fn hint(self, hint: Hint) -> bool {
        // SAFETY: no hint changes contents or access.
        unsafe { self.advise(hint as i32) }.is_ok()
    }

    /// # Safety
    /// The caller can bear what `advice` does to the pages.
    pub(super) unsafe fn advise(self, advice: i32) -> Result<(), Errno> {
        // SAFETY: passed on to the caller.
        unsafe { call(libc::SYS_madvise, [self.start, self.len(), advice as usize]) }.map(drop)
    }
}

/// Rounds down to a power of two.
#[inline(always)]
pub(crate) const fn align_down(value: usize, unit: usize) -> usize {
    value & !(unit - 1)
}

/// Rounds up to a power of two.
#[inline(always)]
pub(crate) const fn align_up(value: usize, unit: usize) -> usize {
    align_down(value + (unit - 1), unit)
}
