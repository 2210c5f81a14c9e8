//! Pages, by `VirtualAlloc`. A page that is reserved but not committed counts as one without access.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use windows_sys::Win32::System::Memory::*;

use super::last_error::Kept;
use crate::sys::arch::region::Region;
use crate::sys::arch::{Cpu, Detected};
use crate::sys::os::change::Change;
use crate::sys::pages::{Access, Pages, Refused, align_up};

pub(super) const PAGE: usize = 4096;

/// Every reservation starts at a multiple of this.
const GRANULE: usize = 1 << 16;
const GRANULES: usize = (1 << 47) / GRANULE;

static ADVICE_IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// From now on, pages are neither purged nor offered.
pub(crate) fn forbid_advice() {
    ADVICE_IS_FORBIDDEN.store(true, Relaxed);
}

pub(crate) fn address_space_end() -> usize {
    GRANULES * GRANULE
}

pub(crate) fn map(near: usize, len: usize, access: Access) -> Option<Pages> {
    (near != 0).then(|| reserve(near, len, access)).flatten().or_else(|| reserve(0, len, access))
}

pub(crate) fn map_aligned(len: usize, align: usize, _page: usize, access: Access) -> Option<Pages> {
    const ATTEMPTS: usize = 64;
    if align <= GRANULE {
        return map(0, len, access);
    }
    // A reservation cannot be trimmed. So find a gap and leave it, though another thread may then take it.
    for _ in 0..ATTEMPTS {
        let gap = map(0, len + align, Access::None)?;
        // SAFETY: just reserved, and unused.
        unsafe { release(gap.start) }.ok()?;
        if let Some(pages) = reserve(align_up(gap.start, align), len, access) {
            return Some(pages);
        }
    }
    None
}

/// Takes addresses that nothing else has: from `start` on, or anywhere if that is zero.
fn reserve(start: usize, len: usize, access: Access) -> Option<Pages> {
    let _kept = Kept::new();
    let kind = if matches!(access, Access::None) { MEM_RESERVE } else { MEM_RESERVE | MEM_COMMIT };
    // SAFETY: a reservation never replaces another.
    let start = unsafe { VirtualAlloc(start as *const c_void, len, kind, protection(access)) } as usize;
    (start != 0).then(|| Pages::at(start, len))
}

fn protection(access: Access) -> PAGE_PROTECTION_FLAGS {
    match access {
        Access::None => PAGE_NOACCESS,
        Access::Read => PAGE_READONLY,
        Access::ReadWrite => PAGE_READWRITE,
    }
}

/// # Safety
/// The caller can bear what `change` does to the pages.
pub(crate) unsafe fn apply(pages: Pages, change: Change) -> Result<(), Refused> {
    match change {
        Change::Unmap | Change::Revoke | Change::Discard | Change::Protect(_) => {}
        Change::Purge | Change::Offer if !ADVICE_IS_FORBIDDEN.load(Relaxed) => {}
        _ => return Err(Refused),
    }
    let _kept = Kept::new();
    // A query takes as long as its run, so one call is tried first. It fails if the pages span reservations.
    let drops_contents = matches!(change, Change::Revoke | Change::Discard) && !pages.is_empty();
    // SAFETY: passed on to the caller.
    if drops_contents && unsafe { decommit(pages) }.is_ok() {
        return Ok(());
    }
    let mut rest = pages;
    // No call may span two reservations, and the right call depends on the state of the pages.
    while !rest.is_empty() {
        let mut run = Run::at(rest.start).ok_or(Refused)?;
        run.pages.end = run.pages.end.min(rest.end);
        // SAFETY: passed on to the caller.
        rest.start = unsafe {
            match change {
                Change::Unmap => give_back(run.reservation, rest)?,
                _ => run.apply(change).map(|()| run.pages.end)?,
            }
        };
    }
    Ok(())
}

/// Pages of one reservation that are all in the same state.
pub(super) struct Run {
    pages: Pages,
    pub(super) reservation: usize,
    pub(super) is_image: bool,
    /// Nothing unless the pages are committed.
    protection: Option<PAGE_PROTECTION_FLAGS>,
}

impl Run {
    /// Starts at the page of `address`, if that is reserved.
    pub(super) fn at(address: usize) -> Option<Self> {
        let (_kept, mut found) = (Kept::new(), MEMORY_BASIC_INFORMATION::default());
        // SAFETY: the result has the stated size.
        let len = unsafe { VirtualQuery(address as *const c_void, &mut found, size_of_val(&found)) };
        (len != 0 && found.State != MEM_FREE).then(|| Self {
            pages: Pages::at(found.BaseAddress as usize, found.RegionSize),
            reservation: found.AllocationBase as usize,
            is_image: found.Type == MEM_IMAGE,
            protection: (found.State == MEM_COMMIT).then_some(found.Protect),
        })
    }

    pub(super) fn is_readable(&self) -> bool {
        self.protection.is_some_and(|flags| flags & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD) == 0)
    }

    /// # Safety
    /// As for [`apply`].
    unsafe fn apply(&self, change: Change) -> Result<(), Refused> {
        let (start, len) = (self.pages.start as *mut c_void, self.pages.len());
        // SAFETY: passed on to the caller.
        unsafe {
            match (change, self.protection) {
                (Change::Protect(access), Some(_)) => {
                    done(VirtualProtect(start, len, protection(access), &mut 0))
                }
                (Change::Protect(access @ (Access::Read | Access::ReadWrite)), None) => {
                    commit(self.pages, access)
                }
                (Change::Purge, Some(PAGE_READWRITE)) => purge(self.pages),
                (Change::Offer, Some(PAGE_READWRITE)) => offer(self.pages),
                (Change::Revoke | Change::Discard, Some(_)) | (Change::Purge, Some(PAGE_NOACCESS)) => {
                    decommit(self.pages)
                }
                (_, None) => Ok(()),
                _ => Err(Refused),
            }
        }
    }
}

/// For free slots. Decommitting would be quicker, but their pages must stay readable throughout, and could fail to come back.
///
/// # Safety
/// The pages are writable, and nothing needs their contents.
unsafe fn purge(pages: Pages) -> Result<(), Refused> {
    // SAFETY: passed on to the caller. Pages that are zero read the same whether the system takes them or not.
    unsafe {
        for page in (pages.start..pages.end).step_by(PAGE) {
            if !Detected::new(true).is_zero(Region::new(page, PAGE)) {
                (page as *mut u8).write_bytes(0, PAGE);
            }
        }
        offer(pages)?;
        // On pages that are not locked, this fails after taking them out of the working set.
        VirtualUnlock(pages.start as *const c_void, pages.len());
    }
    Ok(())
}

/// # Safety
/// The pages are the caller's, and are zero.
unsafe fn offer(pages: Pages) -> Result<(), Refused> {
    // SAFETY: passed on to the caller.
    let start = unsafe { VirtualAlloc(pages.start as *const c_void, pages.len(), MEM_RESET, PAGE_READWRITE) };
    done((!start.is_null()).into())
}

/// # Safety
/// The pages are the caller's, and none loses an access that is needed.
unsafe fn commit(pages: Pages, access: Access) -> Result<(), Refused> {
    // SAFETY: passed on to the caller.
    let start =
        unsafe { VirtualAlloc(pages.start as *const c_void, pages.len(), MEM_COMMIT, protection(access)) };
    done((!start.is_null()).into())
}

/// # Safety
/// The pages are the caller's, and nothing needs their contents.
unsafe fn decommit(pages: Pages) -> Result<(), Refused> {
    debug_assert!(!pages.is_empty(), "a length of zero means the whole reservation");
    // SAFETY: passed on to the caller.
    done(unsafe { VirtualFree(pages.start as *mut c_void, pages.len(), MEM_DECOMMIT) })
}

/// # Safety
/// Nothing uses any part of the reservation again.
unsafe fn release(reservation: usize) -> Result<(), Refused> {
    let _kept = Kept::new();
    // SAFETY: passed on to the caller.
    done(unsafe { VirtualFree(reservation as *mut c_void, 0, MEM_RELEASE) })
}

fn done(result: i32) -> Result<(), Refused> {
    if result == 0 { Err(Refused) } else { Ok(()) }
}

/// Gives back those of `pages` that lie in `reservation`, and returns where they end.
///
/// Only a whole reservation can be released, so a part is decommitted and counted, and the last releases all.
///
/// # Safety
/// The pages are the caller's, start in the reservation, and are not used again.
unsafe fn give_back(reservation: usize, pages: Pages) -> Result<usize, Refused> {
    let mut whole = Pages { start: reservation, end: pages.start };
    while let Some(run) = Run::at(whole.end).filter(|run| run.reservation == reservation) {
        whole.end = run.pages.end;
    }
    let part = Pages { start: pages.start, end: pages.end.min(whole.end) };
    if part != whole {
        // SAFETY: passed on to the caller.
        unsafe { decommit(part) }?;
        // Without a count the addresses stay taken, but their memory is gone.
        let Some(count) = bytes_given_back(reservation) else { return Ok(part.end) };
        if count.fetch_add(part.len(), AcqRel) + part.len() != whole.len() {
            return Ok(part.end);
        }
        count.store(0, Relaxed);
    }
    // SAFETY: every part has been given up.
    unsafe { release(reservation) }.map(|()| part.end)
}

/// The count of a reservation, in a table for all granules whose pages are committed as they are needed.
fn bytes_given_back(reservation: usize) -> Option<&'static AtomicUsize> {
    static TABLE: AtomicUsize = AtomicUsize::new(0);
    if TABLE.load(Acquire) == 0 {
        let fresh = map(0, GRANULES * size_of::<usize>(), Access::None)?.start;
        if TABLE.compare_exchange(0, fresh, AcqRel, Acquire).is_err() {
            // SAFETY: just reserved, and unused.
            let _ = unsafe { release(fresh) };
        }
    }
    let index = Some(reservation / GRANULE).filter(|&index| index < GRANULES)?;
    let place = TABLE.load(Acquire) + index * size_of::<usize>();
    // SAFETY: the word is in the table, which stays for good. Committing a page again keeps its contents.
    unsafe {
        commit(Pages::around(place, place + 1, PAGE), Access::ReadWrite).ok()?;
        Some(AtomicUsize::from_ptr(place as *mut usize))
    }
}
