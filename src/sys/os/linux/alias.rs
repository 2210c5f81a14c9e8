//! Memory that appears at several addresses, and what it needs around `fork`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::call::call;
use super::memory::protection;
use crate::sys::pages::{Access, Hint, Pages};

/// Anonymous shared memory, at the address where it was first mapped.
#[derive(Clone, Copy)]
pub(crate) struct Shared(Pages);

impl Shared {
    pub(crate) fn map(len: usize) -> Option<Self> {
        let flags = (libc::MAP_SHARED | libc::MAP_ANONYMOUS) as usize;
        // SAFETY: the kernel picks addresses that nothing else uses.
        let start =
            unsafe { call(libc::SYS_mmap, [0, len, protection(Access::ReadWrite), flags, usize::MAX]) };
        let pages = Pages::at(start.ok()?, len);
        // Aliases inherit this. Their pages are revoked one by one.
        pages.hint(Hint::NotHuge);
        Some(Self(pages))
    }

    pub(crate) fn pages(self) -> Pages {
        self.0
    }

    /// Makes the same memory appear at `target` too, and returns whether that worked.
    ///
    /// # Safety
    /// As many bytes at `target` are the caller's, and nothing needs their contents or guards.
    pub(crate) unsafe fn alias_at(self, target: usize) -> bool {
        debug_assert!(target + self.0.len() <= self.0.start || self.0.end <= target);
        let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
        // SAFETY: an old size of zero leaves the source alone, and the caller gives the target up.
        unsafe { call(libc::SYS_mremap, [self.0.start, 0, self.0.len(), flags, target]) }.is_ok()
    }

    /// Whether the kernel makes aliases. Emulators often do not.
    pub(crate) fn is_supported(page: usize) -> bool {
        let (source, target) = (Self::map(page), Pages::map(page, Access::ReadWrite));
        // SAFETY: both were just mapped, and nothing else knows them.
        unsafe {
            let works = source.zip(target).is_some_and(|(source, target)| {
                (source.0.start as *mut u8).write_volatile(1);
                source.alias_at(target.start) && (target.start as *const u8).read_volatile() == 1
            });
            for pages in source.map(Self::pages).into_iter().chain(target) {
                let _ = pages.unmap();
            }
            works
        }
    }

    /// Gives the memory back, if the kernel lets it. It then reads as zero in every alias.
    ///
    /// # Safety
    /// Nothing needs the contents.
    pub(crate) unsafe fn release(self) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { self.0.advise(libc::MADV_REMOVE) }.is_ok()
    }
}

/// Puts private zeroes in place of whatever is mapped at `pages`, and returns whether that worked.
///
/// # Safety
/// The pages are the caller's, and nothing needs their contents or guards.
pub(crate) unsafe fn replace_with_zeroes(pages: Pages) -> bool {
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED) as usize;
    // SAFETY: passed on to the caller.
    unsafe {
        call(libc::SYS_mmap, [pages.start, pages.len(), protection(Access::ReadWrite), flags, usize::MAX])
    }
    .is_ok()
}

/// An address in the C library's code.
pub(crate) fn code_in_libc() -> usize {
    libc::fmemopen as *const () as usize
}

/// Notices a `fork` without a system call, even one that ran no handlers.
pub(crate) struct ForkDetector(&'static AtomicBool);

impl ForkDetector {
    pub(crate) fn new(page: usize) -> Option<Self> {
        let pages = Pages::map(page, Access::ReadWrite)?;
        // SAFETY: the page is fresh and never unmapped, and a zero byte is a valid flag.
        let fork_detector = unsafe {
            let _ = pages.advise(libc::MADV_WIPEONFORK);
            Self(&*(pages.start as *const AtomicBool))
        };
        fork_detector.reset();
        Some(fork_detector)
    }

    pub(crate) fn is_in_child(&self) -> bool {
        !self.0.load(Relaxed)
    }

    /// For a child that knows it is one, on a kernel that wipes nothing.
    pub(crate) fn trip(&self) {
        self.0.store(false, Relaxed);
    }

    pub(crate) fn reset(&self) {
        self.0.store(true, Relaxed);
    }
}
