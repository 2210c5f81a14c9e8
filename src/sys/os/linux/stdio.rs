//! The two places where a C library's `malloc` meets its streams.

use core::ffi::c_void;
use core::fmt;

/// A C `FILE`. Writing to it may allocate, so hold no lock of the heap.
pub(crate) struct Stream(*mut libc::FILE);

impl Stream {
    /// # Safety
    /// `file` is an open stream, and stays so while the value is used.
    pub(crate) unsafe fn new(file: *mut c_void) -> Self {
        Self(file.cast())
    }
}

impl fmt::Write for Stream {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the stream is open, and the buffer is as long as stated.
        let written = unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.0) };
        if written == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Where a handler of `fork` runs.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Before,
    InParent,
    InChild,
}

/// Holds glibc's list of streams across `fork`.
///
/// `fork` takes this recursive lock after all handlers have run. Its holder may be waiting for a stream
/// whose owner is in `malloc`, so it must come before the heap's locks.
pub(crate) fn hold_list(stage: Stage) {
    #[cfg(target_env = "gnu")]
    unsafe extern "C" {
        fn _IO_list_lock();
        fn _IO_list_unlock();
        fn _IO_list_resetlock();
    }
    #[cfg(target_env = "gnu")]
    // SAFETY: the caller goes through the stages in order. In the child glibc may have reset the lock already.
    unsafe {
        match stage {
            Stage::Before => _IO_list_lock(),
            Stage::InParent => _IO_list_unlock(),
            Stage::InChild => _IO_list_resetlock(),
        }
    }
    let _ = stage;
}
