//! Programs drop a buffer between a failed call and `GetLastError`, so the allocator must not change that.

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};

/// Puts the thread's last error back when it is dropped.
pub(super) struct Kept(u32);

impl Kept {
    pub(super) fn new() -> Self {
        Self(get())
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: the call has no preconditions.
        unsafe { SetLastError(self.0) };
    }
}

pub(super) fn get() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { GetLastError() }
}
