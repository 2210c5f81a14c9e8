//! The places where a C library's `malloc` meets its streams.

use core::ffi::c_void;
use core::fmt;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::thread;
use crate::sys::os::Stage;

/// A C `FILE`. Writing to it may allocate, so hold no lock of the heap.
pub(crate) struct Stream(*mut libc::FILE);

impl Stream {
    /// # Safety
    /// `file` is an open stream, and stays so while the value is used.
    pub(crate) unsafe fn new(file: *mut c_void) -> Self {
        debug_assert!(!file.is_null());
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

/// The thread that holds the list for a `fork`, or zero.
static FORKING: AtomicUsize = AtomicUsize::new(0);

/// Holds glibc's list of streams across `fork`. The later stages do nothing if the first was left out.
///
/// `fork` takes this recursive lock after all handlers have run. Its holder may be waiting for a stream
/// whose owner is in `malloc`, so it must come before the heap's locks.
pub(crate) fn hold_list(stage: Stage) {
    if let Stage::Before = stage {
        list::lock();
        FORKING.store(thread::identity(), Relaxed);
    } else if FORKING.compare_exchange(thread::identity(), 0, Relaxed, Relaxed).is_ok() {
        // SAFETY: this thread took the lock. In the child glibc may have reset it already.
        unsafe { if let Stage::InParent = stage { list::unlock() } else { list::reset() } }
    }
}

/// Runs `work` with the list of streams held.
#[cfg(target_env = "gnu")]
pub(crate) fn with_list<R>(work: impl FnOnce() -> R) -> R {
    list::lock();
    let result = work();
    // SAFETY: this thread has just taken the lock.
    unsafe { list::unlock() };
    result
}

#[cfg(target_env = "gnu")]
type Popen = unsafe extern "C" fn(*const core::ffi::c_char, *const core::ffi::c_char) -> *mut c_void;

/// The `popen` of libc, or of another library that stands in front of it.
#[cfg(target_env = "gnu")]
pub(crate) fn next_popen() -> Popen {
    unsafe extern "C" {
        fn _IO_popen(command: *const core::ffi::c_char, mode: *const core::ffi::c_char) -> *mut c_void;
    }
    match super::link::next_function(c"popen") {
        // SAFETY: a function of that name has this type.
        Some(next) => unsafe { core::mem::transmute::<usize, Popen>(next) },
        None => _IO_popen,
    }
}

#[cfg(target_env = "gnu")]
mod list {
    unsafe extern "C" {
        #[link_name = "_IO_list_lock"]
        pub(super) safe fn lock();
        #[link_name = "_IO_list_unlock"]
        pub(super) fn unlock();
        #[link_name = "_IO_list_resetlock"]
        pub(super) fn reset();
    }
}

/// Other C libraries offer no such lock.
#[cfg(not(target_env = "gnu"))]
mod list {
    pub(super) fn lock() {}
    pub(super) unsafe fn unlock() {}
    pub(super) unsafe fn reset() {}
}
