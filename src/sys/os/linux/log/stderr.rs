//! Descriptor 2, if it is meant for messages.
//!
//! A daemon closes it, and the next file or connection that it opens gets the number. The kernel does not
//! say whether that happened on purpose, so this goes by the traces that a redirection leaves.

use core::ffi::c_void;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::write::write_all;
use crate::sys::os::linux::call::Errno;
use crate::sys::os::linux::descriptor::{Control, Descriptor, Status};

const STDERR: Descriptor = Descriptor(2);

/// The descriptors among which the source of a `dup2` is looked for.
const NEARBY: usize = 64;

const NOT_YET_SEEN: u64 = u64::MAX;

/// The identity of the file that the process started with, or zero if it had none.
static FIRST: AtomicU64 = AtomicU64::new(NOT_YET_SEEN);

/// Call this at start-up.
pub(crate) fn remember_stderr() {
    FIRST.store(STDERR.status().map_or(0, |status| status.identity), Relaxed);
}

/// Returns whether the text has reached the file that the process started with.
pub(crate) fn to_stderr(text: &[u8]) -> bool {
    match STDERR.status() {
        Err(Errno(libc::EBADF)) => false,
        // A filter that refuses the question must not silence every report.
        Err(_) => write_all(STDERR, None, text).is_ok(),
        Ok(status) => {
            let is_first = [status.identity, NOT_YET_SEEN].contains(&FIRST.load(Relaxed));
            is_for_messages(status, is_first) && write_all(STDERR, Some(status), text).is_ok() && is_first
        }
    }
}

fn is_for_messages(status: Status, is_first: bool) -> bool {
    let is_also = |other| Descriptor(other).status().is_ok_and(|other| other.identity == status.identity);
    if status.is(libc::S_IFSOCK) {
        // inetd starts a server with its client on all three streams.
        return is_first && !is_also(0);
    }
    if status.is(libc::S_IFREG) && stream_was_reopened() {
        return true;
    }
    // Neither an inherited descriptor nor one from `dup2` has this flag.
    if STDERR.control(Control::GetDescriptorFlags) == Ok(libc::FD_CLOEXEC as usize) {
        return false;
    }
    is_first
        || !status.is(libc::S_IFREG) && !status.is(libc::S_IFBLK)
        || STDERR.control(Control::GetFileFlags).is_ok_and(|flags| flags & libc::O_APPEND as usize != 0)
        || (1..NEARBY).filter(|&other| other != STDERR.0).any(is_also)
}

/// C's `stderr`.
pub(crate) fn stderr_stream() -> *mut c_void {
    unsafe extern "C" {
        static mut stderr: *mut c_void;
    }
    // SAFETY: a plain read of libc's variable.
    unsafe { stderr }
}

/// glibc's `stderr` starts unbuffered. `freopen` leaves it fully buffered, which programs never choose.
#[cfg(target_env = "gnu")]
fn stream_was_reopened() -> bool {
    /// The start of the `FILE` in glibc's public header.
    #[repr(C)]
    struct File {
        flags: i32,
        pointers: [usize; 13],
        descriptor: i32,
    }
    const UNBUFFERED: i32 = 0x2;
    const LINE_BUFFERED: i32 = 0x200;
    unsafe extern "C" {
        static mut _IO_2_1_stderr_: File;
    }
    // SAFETY: the stream is a static of libc's, which stays readable even once it is closed.
    let (flags, descriptor) = unsafe { (_IO_2_1_stderr_.flags, _IO_2_1_stderr_.descriptor) };
    descriptor == 2 && flags & (UNBUFFERED | LINE_BUFFERED) == 0
}

#[cfg(not(target_env = "gnu"))]
fn stream_was_reopened() -> bool {
    false
}
