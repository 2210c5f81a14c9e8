//! What the process offers: its limits, entropy, standard error and `errno`.

use core::fmt;

pub(super) use super::auxiliary::{auxiliary, is_privileged};
use super::call::call;
pub use super::environment::trusted_variable;

pub(crate) fn page_size() -> usize {
    auxiliary(libc::AT_PAGESZ)
}

pub(crate) fn id() -> usize {
    // SAFETY: the call has no arguments.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0)
}

/// Sixteen random bytes from the kernel, and whether they are the allocator's alone.
///
/// Where `getrandom` is refused they are the bytes that `execve` left, which libc uses too.
pub(crate) fn entropy() -> ([u8; 16], bool) {
    let mut bytes = [0; 16];
    let arguments = [bytes.as_mut_ptr() as usize, bytes.len(), libc::GRND_NONBLOCK as usize];
    // SAFETY: the buffer is as long as stated.
    if unsafe { call(libc::SYS_getrandom, arguments) } == Ok(bytes.len()) {
        return (bytes, true);
    }
    let given = auxiliary(libc::AT_RANDOM) as *const [u8; 16];
    debug_assert!(!given.is_null());
    // SAFETY: Linux always points AT_RANDOM at sixteen bytes.
    (unsafe { *given }, false)
}

/// Writes a message, unless standard error is closed or stuck, or has become one of the program's own files.
pub fn write_stderr(bytes: &[u8]) {
    super::log::to_stderr(bytes);
}

/// Puts the current folder and then a relative `path` in `whole`, and returns their length if they fit.
pub(crate) fn absolute_path(path: &[u8], whole: &mut [u8]) -> Option<usize> {
    if path.starts_with(b"/") || is_privileged() {
        return None;
    }
    // SAFETY: the buffer is as long as stated.
    let with_nul = unsafe { call(libc::SYS_getcwd, [whole.as_mut_ptr() as usize, whole.len()]) }.ok()?;
    let place = whole.get_mut(with_nul.checked_sub(1)?..with_nul + path.len())?;
    for (place, byte) in place.iter_mut().zip(b"/".iter().chain(path)) {
        *place = *byte;
    }
    whole.starts_with(b"/").then_some(with_nul + path.len())
}

/// An `errno` in words. libc's `strerror` may load a translation.
pub struct Reason(pub i32);

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.0 {
            libc::ENOENT => "no such file or folder",
            libc::EACCES | libc::EPERM | libc::EROFS => "permission denied",
            libc::EISDIR => "it is a folder",
            libc::ENOSPC | libc::EDQUOT | libc::EFBIG | libc::EAGAIN => "it is full",
            libc::ECONNREFUSED | libc::EPIPE => "nothing listens there",
            libc::EPROTOTYPE => "it is not a datagram socket",
            number => return write!(out, "error {}", number as usize),
        })
    }
}

/// Ends the process by `SIGABRT`, which is what makes fuzzers save their input.
pub fn abort() -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

pub(crate) use libc::{EINVAL, ENOMEM};

pub(crate) fn set_errno(value: i32) {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() = value };
}

/// Registers functions to run before `fork`, and after it in the parent and in the child.
pub(crate) fn at_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: libc drops the handlers if their library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}

/// The limit on this process's address space, in bytes: `RLIMIT_AS`, or the width of an address.
pub(crate) fn address_limit() -> usize {
    let mut limits = [usize::MAX; 2];
    // SAFETY: the buffer has the layout of `rlimit64`. A refusal leaves it alone.
    let _ =
        unsafe { call(libc::SYS_prlimit64, [0, libc::RLIMIT_AS as usize, 0, limits.as_mut_ptr() as usize]) };
    // This entry points into the first stack, near the top of the space.
    let near_top = auxiliary(libc::AT_RANDOM);
    limits[0].min(near_top.checked_next_power_of_two().unwrap_or(usize::MAX))
}
