//! Sleeping on a word of memory.
#![cfg_attr(loom, allow(dead_code, reason = "the model sleeps in its own way"))]

use core::sync::atomic::AtomicU32;

use super::call::{Errno, call};

/// Sleeps while `word` holds `expected`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel only reads the word.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, expected as usize]) };
}

/// Wakes one thread that sleeps on `word`.
pub(crate) fn wake_one(word: &AtomicU32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel uses the address as a key only.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, 1]) };
}

/// Lets another thread run, by the shortest sleep. Some seccomp filters kill on `sched_yield`.
pub(crate) fn yield_now() {
    let (word, operation) = (0u32, (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize);
    let microsecond = [0_i64, 1000];
    // SAFETY: the kernel only reads the word and the time.
    let _ = unsafe {
        call(libc::SYS_futex, [&raw const word as usize, operation, 0, microsecond.as_ptr() as usize])
    };
}

/// Asks the kernel whether an aligned word can be read. A refusal to say counts as no.
///
/// A futex wait reads the word, and is a call that any seccomp filter must already allow.
pub(crate) fn is_readable(address: usize) -> bool {
    const UNLIKELY_VALUE: usize = 0x5bd1_e995;
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let no_time = [0_i64; 2];
    let arguments = [address, wait, UNLIKELY_VALUE, no_time.as_ptr() as usize];
    // SAFETY: the call writes nothing, and returns at once.
    let result = unsafe { call(libc::SYS_futex, arguments) };
    matches!(result, Err(Errno(libc::EAGAIN | libc::ETIMEDOUT | libc::EINTR)))
}
