//! Files and descriptors.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Shell scripts pick low numbers for their own descriptors.
const OUT_OF_THE_WAY: [i32; 2] = [200, 3];

pub fn check_executable(path: &Path) -> io::Result<()> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    if unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

pub fn has_capabilities(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both names are C strings, and a size of zero asks only for the value's length.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}

/// Gives a descriptor a high number, or under a low limit at least none of a closed standard stream.
pub fn move_up(descriptor: OwnedFd, inheritable: bool) -> io::Result<OwnedFd> {
    let request = if inheritable { libc::F_DUPFD } else { libc::F_DUPFD_CLOEXEC };
    for least in OUT_OF_THE_WAY {
        // SAFETY: duplicates a descriptor that is open.
        if let copy @ 0.. = unsafe { libc::fcntl(descriptor.as_raw_fd(), request, least) } {
            // SAFETY: the copy is new, so nothing else owns it.
            return Ok(unsafe { OwnedFd::from_raw_fd(copy) });
        }
    }
    Err(io::Error::last_os_error())
}

/// Closes all that this process inherited but standard error, so that the far end of a pipe notices when
/// the program closes it.
pub fn let_go_of_inherited() {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor != libc::STDERR_FILENO) {
        // SAFETY: whatever this process has opened for itself is marked close-on-exec, and stays.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    // Later pipes must not land on the numbers of the standard streams.
    // SAFETY: the path is a C string.
    while let 0..=2 = unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) } {}
}
