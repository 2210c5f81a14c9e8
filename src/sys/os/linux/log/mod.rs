//! Where messages and reports can go: standard error, a file, a socket, and the core dump.

mod sink;
mod stderr;
mod write;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

pub(crate) use sink::{NewFile, SYSLOG, append, hold, let_go};
pub(crate) use stderr::{remember_stderr, stderr_stream, to_stderr};

use super::glibc;
use crate::sys::pages::{Access, Pages, align_up};

/// Seconds since 1970, which libc reads without a system call.
pub(crate) fn unix_time() -> u64 {
    // SAFETY: with a null pointer the call writes nothing.
    unsafe { libc::time(core::ptr::null_mut()) as u64 }
}

/// Points glibc's `__abort_msg` at a copy of `text`, where debuggers and crash collectors look for it.
pub(crate) fn leave_for_core_dump(text: &[u8]) -> Option<()> {
    const LARGEST_PAGE: usize = 64 << 10;
    let variable = glibc::symbol(b"__abort_msg")?;
    let len = align_up(size_of::<u32>() + text.len() + 1, LARGEST_PAGE);
    let message = Pages::map(len, Access::ReadWrite)?.start as *mut u32;
    debug_assert!(variable.is_multiple_of(size_of::<usize>()) && u32::try_from(len).is_ok());
    // SAFETY: the variable is a pointer to a mapping of its own, which holds its length and then a C string.
    unsafe {
        message.write(len as u32);
        message.add(1).cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len());
        AtomicUsize::from_ptr(variable as *mut usize).store(message as usize, Release);
    }
    Some(())
}
