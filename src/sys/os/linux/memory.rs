//! What the kernel can do with a range of pages.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::call::call;
use super::{process, tagging};
use crate::sys::os::change::Change;
use crate::sys::pages::{Access, Hint, Pages, Refused, align_up};

const PRIVATE: usize = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
const NO_FILE: usize = usize::MAX;

const MADV_COLD: i32 = 20;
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
        Access::ReadWrite if tagging::is_on() => libc::PROT_READ | libc::PROT_WRITE | tagging::PROT_MTE,
        Access::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
    }) as usize
}

/// The end of the addresses that a process may have. The first thread's stack lies just below it.
pub(crate) fn address_space_end() -> usize {
    let on_first_stack = process::auxiliary(libc::AT_RANDOM);
    on_first_stack.clamp(1 << 32, 1 << 47).next_power_of_two()
}

pub(crate) fn map(near: usize, len: usize, access: Access) -> Option<Pages> {
    // SAFETY: the address is only a hint, so the kernel picks addresses that nothing else uses.
    let start = unsafe { call(libc::SYS_mmap, [near, len, protection(access), PRIVATE, NO_FILE]) };
    start.ok().map(|start| Pages::at(start, len)).inspect(|&pages| keep_small_if_tagged(pages))
}

/// Some kernels from 6.12 on lose the tags of a huge page's zero pages when they split it.
fn keep_small_if_tagged(pages: Pages) {
    if tagging::is_on() {
        // SAFETY: the advice changes neither contents nor access.
        let _ = unsafe { pages.advise(libc::MADV_NOHUGEPAGE) };
    }
}

pub(crate) fn map_aligned(len: usize, align: usize, page: usize, access: Access) -> Option<Pages> {
    let exact = map(0, len, access)?;
    if exact.start % align == 0 {
        return Some(exact);
    }
    // SAFETY: just mapped, and unused.
    let _ = unsafe { apply(exact, Change::Unmap) };
    let loose = map(0, len + align - page, access)?;
    let kept = Pages::at(align_up(loose.start, align), len);
    for slop in [Pages { end: kept.start, ..loose }, Pages { start: kept.end, ..loose }] {
        if !slop.is_empty() {
            // SAFETY: just mapped, and not part of the result.
            let _ = unsafe { apply(slop, Change::Unmap) };
        }
    }
    Some(kept)
}

/// # Safety
/// The caller can bear what `change` does to the pages.
#[inline(never)]
pub(crate) unsafe fn apply(pages: Pages, change: Change) -> Result<(), Refused> {
    const IN_PLACE: usize = PRIVATE | libc::MAP_FIXED as usize;
    // SAFETY: passed on to the caller.
    unsafe {
        match change {
            Change::Unmap => pages.call(libc::SYS_munmap, [0; 3]),
            Change::Revoke => pages
                .call(libc::SYS_mmap, [protection(Access::None), IN_PLACE, NO_FILE])
                .inspect(|()| keep_small_if_tagged(pages)),
            Change::Protect(access) => pages.call(libc::SYS_mprotect, [protection(access), 0, 0]),
            Change::Purge => pages.advise(libc::MADV_DONTNEED),
            Change::Discard if purging_zeroes() => pages.advise_for_certain(libc::MADV_DONTNEED),
            Change::Discard => Err(Refused),
            // gVisor has no such advice, nor has Linux before 4.5. The memory then goes at once.
            Change::Offer => pages.advise(libc::MADV_FREE).or_else(|_| pages.advise(libc::MADV_DONTNEED)),
            Change::Mark => pages.advise_for_certain(MADV_GUARD_INSTALL),
            Change::Unmark => pages.advise_for_certain(MADV_GUARD_REMOVE),
            Change::Hint(Hint::Huge) if tagging::is_on() => Err(Refused),
            Change::Hint(Hint::Huge) => pages.advise(libc::MADV_HUGEPAGE),
            Change::Hint(Hint::NotHuge) => pages.advise(libc::MADV_NOHUGEPAGE),
            Change::Hint(Hint::Cold) => pages.advise(MADV_COLD),
            Change::Hint(Hint::OmitFromCoreDumps) => pages.advise(libc::MADV_DONTDUMP),
            Change::Hint(Hint::PopulateForReading) => pages.advise(MADV_POPULATE_READ),
            Change::Hint(Hint::PopulateForWriting) => pages.advise(MADV_POPULATE_WRITE),
        }
    }
}

/// Whether `MADV_DONTNEED` zeroes. An emulator may ignore it, or heed it only for whole pages of a host whose
/// pages are bigger, so this tries a single page.
fn purging_zeroes() -> bool {
    static ZEROES: AtomicBool = AtomicBool::new(false);
    static IGNORES: AtomicBool = AtomicBool::new(false);
    if !ZEROES.load(Relaxed)
        && !IGNORES.load(Relaxed)
        && !ADVICE_IS_FORBIDDEN.load(Relaxed)
        && let Some(probe) = map(0, process::page_size(), Access::None)
    {
        let byte = probe.start as *mut u8;
        // SAFETY: the page is this function's own, and is used only once it is open.
        unsafe {
            if apply(probe, Change::Protect(Access::ReadWrite)).is_ok() {
                byte.write_volatile(1);
                let _ = probe.advise(libc::MADV_DONTNEED);
                if byte.read_volatile() == 0 { &ZEROES } else { &IGNORES }.store(true, Relaxed);
            }
            let _ = apply(probe, Change::Unmap);
        }
    }
    ZEROES.load(Relaxed)
}

impl Pages {
    /// A filter that answers with success may come at any time. It also accepts an address that no kernel does.
    ///
    /// # Safety
    /// As for [`Self::advise`].
    unsafe fn advise_for_certain(self, advice: i32) -> Result<(), Refused> {
        debug_assert!(!self.is_empty());
        // SAFETY: passed on to the caller.
        unsafe { self.advise(advice) }?;
        // SAFETY: the call fails, or concerns the same pages.
        match unsafe { Self { start: self.start + 1, ..self }.advise(advice) } {
            Ok(()) => Err(Refused),
            Err(Refused) => Ok(()),
        }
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
        // SAFETY: passed on to the caller.
        unsafe { call(number, [self.start, self.len(), a, b, c]) }.map(drop).map_err(|_| Refused)
    }
}
