//! Where messages and reports can go: standard error, or a file. Each failure is a system error.

use core::ffi::CStr;
use core::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE};
use windows_sys::Win32::System::SystemInformation::GetSystemTimeAsFileTime;

use super::last_error::{self, Kept};
use super::text::widen;

/// No option's path is empty.
pub(crate) const SYSLOG: &CStr = c"";

/// Returns whether all was written.
pub(crate) fn to_stderr(bytes: &[u8]) -> bool {
    let _kept = Kept::new();
    // SAFETY: the call has no preconditions.
    write_all(unsafe { GetStdHandle(STD_ERROR_HANDLE) }, bytes).is_ok()
}

fn write_all(file: HANDLE, mut bytes: &[u8]) -> Result<(), i32> {
    let _kept = Kept::new();
    while !bytes.is_empty() {
        let (len, mut written) = (u32::try_from(bytes.len()).unwrap_or(u32::MAX), 0);
        // SAFETY: the buffer is at least as long as stated. A handle that is not open makes the call fail.
        if unsafe { WriteFile(file, bytes.as_ptr(), len, &mut written, null_mut()) } == 0 || written == 0 {
            return Err(last_error::get() as i32);
        }
        bytes = bytes.get(written as usize..).unwrap_or_default();
    }
    Ok(())
}

/// Finds out now whether the log can be written. It is opened anew for each report.
pub(crate) fn hold(path: &CStr) -> Result<(), i32> {
    append(path, b"")
}

/// Adds `text` to the file that `path` names.
pub(crate) fn append(path: &CStr, text: &[u8]) -> Result<(), i32> {
    NewFile::open(path, FILE_APPEND_DATA, OPEN_ALWAYS)?.write(text)
}

/// A file that is closed with this value.
pub(crate) struct NewFile(HANDLE);

impl NewFile {
    pub(crate) fn create(path: &CStr) -> Result<Self, i32> {
        Self::open(path, GENERIC_WRITE, CREATE_ALWAYS)
    }

    fn open(path: &CStr, access: u32, disposition: FILE_CREATION_DISPOSITION) -> Result<Self, i32> {
        const SHARED: FILE_SHARE_MODE = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        if path == SYSLOG {
            return Err(ERROR_NOT_SUPPORTED as i32);
        }
        let (_kept, path) = (Kept::new(), widen(path.to_bytes()).ok_or(ERROR_INVALID_NAME as i32)?);
        // SAFETY: the path has its terminator.
        let file = unsafe { CreateFileW(path.as_ptr(), access, SHARED, null(), disposition, 0, null_mut()) };
        if file == INVALID_HANDLE_VALUE { Err(last_error::get() as i32) } else { Ok(Self(file)) }
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), i32> {
        write_all(self.0, bytes)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        let _kept = Kept::new();
        // SAFETY: the handle is this value's own.
        unsafe { CloseHandle(self.0) };
    }
}

/// Seconds since 1970.
pub(crate) fn unix_time() -> u64 {
    const TICKS_PER_SECOND: u64 = 10_000_000;
    const SECONDS_FROM_1601: u64 = 11_644_473_600;
    let mut time = FILETIME::default();
    // SAFETY: `time` is a valid place for the result.
    unsafe { GetSystemTimeAsFileTime(&mut time) };
    let ticks = u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    (ticks / TICKS_PER_SECOND).saturating_sub(SECONDS_FROM_1601)
}

// Nothing is held open, and a crash dump has no place for a message.

pub(crate) fn remember_stderr() {}

pub(crate) fn let_go() {}

pub(crate) fn leave_for_core_dump(_text: &[u8]) {}
