//! An exit that has killed a thread inside the allocator.
//!
//! An exiting process kills its other threads wherever they are, and then runs destructors. A lock that one of
//! them held stays taken, so waiting for it would hang. The system's own locks end the process too.
//!
//! The process has no exit code yet, but each killed thread has been given it. So a handle to each is kept.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::Foundation::{CloseHandle, HANDLE, STILL_ACTIVE};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThreadId, GetExitCodeThread, OpenThread, THREAD_QUERY_LIMITED_INFORMATION,
    TerminateProcess,
};

use super::last_error::Kept;
use super::{link, log};

/// Zero, or a thread's number above its handle, which has 32 bits. One killed thread is enough.
static THREADS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];

link::on_loader_call!(link::THREAD_ATTACH, note_thread);
link::on_loader_call!(link::PROCESS_DETACH, forget_all_if_unloaded);

/// Whether the process is running destructors after it has killed its other threads.
pub(super) fn is_under_way() -> bool {
    windows_link::link!("ntdll.dll" "system" fn RtlDllShutdownInProgress() -> u8);
    // SAFETY: the call has no preconditions.
    unsafe { RtlDllShutdownInProgress() != 0 }
}

fn own_number() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentThreadId() }
}

fn own_entry() -> Option<&'static AtomicU64> {
    let number = u64::from(own_number());
    THREADS.iter().find(|entry| entry.load(Relaxed) >> 32 == number)
}

fn handle_in(entry: u64) -> Option<HANDLE> {
    (entry != 0).then_some(entry as u32 as usize as HANDLE)
}

fn close(entry: u64) {
    if let Some(handle) = handle_in(entry) {
        // SAFETY: the handle is this module's own, and is in the table no more.
        unsafe { CloseHandle(handle) };
    }
}

/// The loader calls this for each new thread, but not for those that are older than a library.
#[cold]
pub(super) fn note_thread() {
    if own_entry().is_some() {
        return;
    }
    let (_kept, number) = (Kept::new(), own_number());
    // SAFETY: the call has no preconditions.
    let handle = unsafe { OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, number) };
    let own = u64::from(number) << 32 | u64::from(handle as usize as u32);
    if !handle.is_null()
        && !THREADS.iter().any(|entry| entry.compare_exchange(0, own, Relaxed, Relaxed).is_ok())
    {
        close(own);
    }
}

pub(super) fn forget_thread() {
    close(own_entry().map_or(0, |entry| entry.swap(0, Relaxed)));
}

fn forget_all_if_unloaded() {
    if !is_under_way() {
        THREADS.iter().for_each(|entry| close(entry.swap(0, Relaxed)));
    }
}

/// For a thread that has waited long for a lock. Ends the process if no other thread is left.
pub(super) fn end_if_last_thread() {
    if !is_under_way() {
        return;
    }
    log::to_stderr(
        b"ravelin: warning: the exit killed a thread inside the allocator, so destructors are skipped\n",
    );
    let code_of = |entry: &AtomicU64| {
        let (handle, mut code) = (handle_in(entry.load(Relaxed))?, 0);
        // SAFETY: the handle is open, and `code` is a valid place for the result.
        (unsafe { GetExitCodeThread(handle, &mut code) } != 0 && code != STILL_ACTIVE as u32).then_some(code)
    };
    // SAFETY: the calls have no preconditions.
    unsafe { TerminateProcess(GetCurrentProcess(), THREADS.iter().find_map(code_of).unwrap_or(1)) };
}
