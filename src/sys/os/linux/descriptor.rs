//! Open files, by raw system calls.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;

use super::call::{Errno, call};

/// The number of an open file, which may be the program's. Nothing closes it but [`Self::close`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Descriptor(pub(super) usize);

/// What the kernel knows about a file.
#[derive(Clone, Copy)]
pub(super) struct Status {
    /// Tells files apart, and is never zero.
    pub(super) identity: u64,
    pub(super) inode: u64,
    pub(super) mode: u32,
    pub(super) owner: u32,
    pub(super) is_deleted: bool,
}

/// A command of `fcntl`.
pub(super) enum Control {
    GetDescriptorFlags,
    GetFileFlags,
    /// To the first free number from this one on, which `exec` closes.
    DuplicateFrom(usize),
}

impl Status {
    pub(super) fn is(self, kind: u32) -> bool {
        self.mode & libc::S_IFMT == kind
    }
}

impl Descriptor {
    /// Never waits. A file that this creates is private, since reports and profiles hold addresses.
    pub(super) fn open(path: &CStr, flags: c_int) -> Result<Self, Errno> {
        let flags = (flags | libc::O_CLOEXEC | libc::O_NOCTTY | libc::O_NONBLOCK) as usize;
        // SAFETY: the path is a C string.
        unsafe { call(libc::SYS_openat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags, 0o600]) }
            .map(Self)
    }

    /// The descriptor must be the caller's own.
    pub(super) fn close(self) {
        // SAFETY: the call touches no memory.
        let _ = unsafe { call(libc::SYS_close, [self.0]) };
    }

    pub(super) fn status(self) -> Result<Status, Errno> {
        let mut status = MaybeUninit::<libc::stat>::zeroed();
        // SAFETY: on both architectures libc's `stat` is the kernel's. It holds only integers.
        let status = unsafe {
            call(libc::SYS_fstat, [self.0, status.as_mut_ptr() as usize])?;
            status.assume_init_ref()
        };
        Ok(Status {
            identity: (status.st_dev.rotate_right(24) ^ status.st_ino).max(1),
            inode: status.st_ino,
            mode: status.st_mode,
            owner: status.st_uid,
            is_deleted: status.st_nlink == 0,
        })
    }

    pub(super) fn control(self, control: Control) -> Result<usize, Errno> {
        let (command, argument) = match control {
            Control::GetDescriptorFlags => (libc::F_GETFD, 0),
            Control::GetFileFlags => (libc::F_GETFL, 0),
            Control::DuplicateFrom(least) => (libc::F_DUPFD_CLOEXEC, least),
        };
        // SAFETY: these commands touch no memory.
        unsafe { call(libc::SYS_fcntl, [self.0, command as usize, argument]) }
    }

    /// Fills `buffer`, or as much of it as the file still has.
    pub(super) fn read(self, buffer: &mut [u8]) -> Result<usize, Errno> {
        let mut len = 0;
        while let Some(rest @ [_, ..]) = buffer.get_mut(len..) {
            // SAFETY: the buffer is as long as stated.
            match unsafe { call(libc::SYS_read, [self.0, rest.as_mut_ptr() as usize, rest.len()]) } {
                Ok(0) => break,
                Ok(more) => len += more,
                Err(Errno(libc::EINTR)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(len)
    }
}
