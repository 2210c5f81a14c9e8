//! Sleeping on a word of memory.
#![cfg_attr(loom, allow(dead_code, reason = "the model sleeps in its own way"))]

use core::sync::atomic::AtomicU32;

use super::call::{Errno, call};

/// Sleeps while `word` holds `expected`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel only reads the word.
    let result = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, expected as usize]) };
    if let Err(Errno(libc::EPERM | libc::ENOSYS)) = result {
        yield_now();
    }
}

/// Wakes one thread that sleeps on `word`.
pub(crate) fn wake_one(word: &AtomicU32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel uses the address as a key only.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, 1]) };
}

/// Lets another thread run.
pub(crate) fn yield_now() {
    // SAFETY: the call has no arguments.
    let _ = unsafe { call(libc::SYS_sched_yield, []) };
}
