//! What the process offers: its environment, entropy and standard error.

use core::fmt;

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Security::Authentication::Identity::RtlGenRandom;
use windows_sys::Win32::Storage::FileSystem::GetFullPathNameW;
use windows_sys::Win32::System::Environment::GetEnvironmentVariableW;
use windows_sys::Win32::System::Threading::GetCurrentProcessId;

use super::last_error::Kept;
use super::text::{LONGEST_PATH, narrow, widen};
use super::{log, memory, thread};
use crate::sys::pages::{Access, Pages, align_up};

pub(crate) const EINVAL: i32 = ERROR_INVALID_PARAMETER as i32;
pub(crate) const ENOMEM: i32 = ERROR_NOT_ENOUGH_MEMORY as i32;

pub(crate) fn page_size() -> usize {
    memory::PAGE
}

pub(crate) fn id() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentProcessId() as usize }
}

/// The value of an environment variable, in memory that is never given back.
pub(crate) fn trusted_variable(name: &[u8]) -> Option<&'static [u8]> {
    let (_kept, name) = (Kept::new(), widen(name)?);
    // SAFETY: the name has its terminator, and an empty buffer is not written.
    let units = unsafe { GetEnvironmentVariableW(name.as_ptr(), core::ptr::null_mut(), 0) } as usize;
    // Each unit takes two bytes, and at most three more as UTF-8.
    let start =
        Pages::map(align_up(5 * Some(units).filter(|&units| units != 0)?, memory::PAGE), Access::ReadWrite)?
            .start;
    // SAFETY: the pages are fresh, and hold both slices side by side.
    let (wide, text) = unsafe {
        let text = core::slice::from_raw_parts_mut((start + 2 * units) as *mut u8, 3 * units);
        (core::slice::from_raw_parts_mut(start as *mut u16, units), text)
    };
    // SAFETY: the buffer is as long as stated.
    let len = unsafe { GetEnvironmentVariableW(name.as_ptr(), wide.as_mut_ptr(), units as u32) };
    let len = narrow(wide.get(..len as usize)?, text);
    text.get(..len)
}

/// Sixteen bytes, and whether they are random. Otherwise the time and an address must do, with a warning.
pub(crate) fn entropy() -> ([u8; 16], bool) {
    let (_kept, mut bytes) = (Kept::new(), [0u8; 16]);
    // SAFETY: the buffer is as long as stated.
    if unsafe { RtlGenRandom(bytes.as_mut_ptr().cast(), bytes.len() as u32) } {
        return (bytes, true);
    }
    write_stderr(b"ravelin: warning: the system gives no random bytes, so the key can be guessed\n");
    // SAFETY: every x86-64 CPU has this counter.
    let cycles = unsafe { core::arch::x86_64::_rdtsc() };
    ((u128::from(cycles) << 64 | thread::identity() as u128).to_le_bytes(), false)
}

/// Writes a message, unless the process has no standard error.
pub fn write_stderr(bytes: &[u8]) {
    log::to_stderr(bytes);
}

/// Puts the whole form of `path` in `whole`, and returns its length if it fits.
pub(crate) fn absolute_path(path: &[u8], whole: &mut [u8]) -> Option<usize> {
    let (_kept, path, mut wide) = (Kept::new(), widen(path)?, [0; LONGEST_PATH]);
    // SAFETY: the path has its terminator, and the buffer is as long as stated.
    let len = unsafe {
        GetFullPathNameW(path.as_ptr(), LONGEST_PATH as u32, wide.as_mut_ptr(), core::ptr::null_mut())
    };
    // With room left for any character, nothing was cut off.
    Some(narrow(wide.get(..len as usize)?, whole)).filter(|&len| len != 0 && len + 4 <= whole.len())
}

/// A system error in words. `FormatMessage` may load a translation.
pub(crate) struct Reason(pub(crate) i32);

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.0 as u32 {
            ERROR_FILE_NOT_FOUND | ERROR_PATH_NOT_FOUND => "no such file or folder",
            ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION => "permission denied",
            ERROR_DISK_FULL => "it is full",
            ERROR_NOT_SUPPORTED => "Windows has no such thing",
            number => return write!(out, "error {number}"),
        })
    }
}

/// Ends the process as `std::process::abort` does: no handler runs, and a crash dump may be written.
pub fn abort() -> ! {
    const FATAL_APP_EXIT: u32 = 7;
    // SAFETY: this is `__fastfail`, which never returns.
    unsafe { core::arch::asm!("int 0x29", in("ecx") FATAL_APP_EXIT, options(noreturn, nostack)) }
}

/// Rust's allocator interface has no error number.
pub(crate) fn set_errno(_: i32) {}

pub(crate) fn at_fork(_before: extern "C" fn(), _parent: extern "C" fn(), _child: extern "C" fn()) {}

/// Windows has no limit on addresses that are only reserved.
pub(crate) fn address_limit() -> usize {
    usize::MAX
}
