//! Sleeping on a word of memory.

use core::sync::atomic::AtomicU32;

use windows_sys::Win32::System::Threading::{Sleep, WaitOnAddress, WakeByAddressSingle};

use super::exit;
use super::last_error::Kept;
use super::memory::Run;

/// Sleeps while `word` holds `expected`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    const MILLISECONDS: u32 = 1000;
    let _kept = Kept::new();
    // SAFETY: the system only reads the two words.
    if unsafe { WaitOnAddress(word.as_ptr().cast(), (&raw const expected).cast(), 4, MILLISECONDS) } == 0 {
        exit::end_if_last_thread();
    }
}

/// Wakes one thread that sleeps on `word`.
pub(crate) fn wake_one(word: &AtomicU32) {
    // SAFETY: the system uses the address as a key only.
    unsafe { WakeByAddressSingle(word.as_ptr().cast()) };
}

/// Lets another thread run.
pub(crate) fn yield_now() {
    // SAFETY: the call has no preconditions.
    unsafe { Sleep(1) };
}

/// Asks the system whether an aligned word can be read.
pub(crate) fn is_readable(address: usize) -> bool {
    Run::at(address).is_some_and(|run| run.is_readable())
}
