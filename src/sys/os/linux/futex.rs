//! Sleeping on a word of memory.
#![cfg_attr(loom, allow(dead_code, reason = "the model sleeps in its own way"))]

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::call::{Errno, call};

/// Sleeps while the word at `address` holds `expected`. An address that cannot be read is an error.
pub(super) fn sleep(address: usize, expected: u32, limit: Option<Duration>) -> Result<usize, Errno> {
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let time = limit.map(|limit| [limit.as_secs(), limit.subsec_nanos().into()]);
    let time = time.as_ref().map_or(0, |time| time.as_ptr() as usize);
    // SAFETY: the kernel only reads the word and the time, which has the layout of a 64-bit `timespec`.
    unsafe { call(libc::SYS_futex, [address, operation, expected as usize, time]) }
}

/// Sleeps while `word` holds `expected`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    let _ = sleep(word.as_ptr() as usize, expected, None);
}

/// Wakes up to so many `threads` that sleep on `word`.
pub(super) fn wake(word: &AtomicU32, threads: i32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel uses the address as a key only.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, threads as usize]) };
}

#[cold]
#[inline(never)]
pub(crate) fn wake_one(word: &AtomicU32) {
    wake(word, 1);
}

/// Some seccomp filters kill on `nanosleep` and `sched_yield`, but every one must allow a futex.
pub(super) fn pause(time: Duration) {
    let word = 0u32;
    let _ = sleep(&raw const word as usize, word, Some(time));
}

/// Lets another thread run.
pub(crate) fn yield_now() {
    pause(Duration::from_micros(1));
}

/// Asks the kernel whether an aligned word can be read. A refusal to say counts as no.
pub(crate) fn is_readable(address: usize) -> bool {
    const UNLIKELY_VALUE: u32 = 0x5bd1_e995;
    debug_assert!(address.is_multiple_of(size_of::<u32>()));
    let outcome = sleep(address, UNLIKELY_VALUE, Some(Duration::ZERO));
    matches!(outcome, Err(Errno(libc::EAGAIN | libc::ETIMEDOUT | libc::EINTR)))
}
