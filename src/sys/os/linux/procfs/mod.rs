//! The process's threads and memory, as `/proc` lists them. Nothing here allocates or takes a lock.

pub(crate) mod mappings;
pub(crate) mod residence;
pub(super) mod threads;

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::call::{Errno, call};
use super::descriptor::Descriptor;

/// Longer lines are cut to this length.
const LINE: usize = 128;

/// Room for what one `read` returns. It is the caller's, since a thread's stack may be tiny.
pub(crate) type Buffer = [u8; 4096];

static LACKED_DESCRIPTOR: AtomicBool = AtomicBool::new(false);

/// Whether the limit on descriptors has kept a file from being opened since [`forget_lack`].
pub(crate) fn lacks_descriptors() -> bool {
    LACKED_DESCRIPTOR.load(Relaxed)
}

pub(crate) fn forget_lack() {
    LACKED_DESCRIPTOR.store(false, Relaxed);
}

struct File(usize);

impl File {
    fn open(folder: Option<&Self>, path: &CStr) -> Option<Self> {
        let folder = folder.map_or(libc::AT_FDCWD as usize, |folder| folder.0);
        let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
        // SAFETY: the path is a C string.
        let outcome = unsafe { call(libc::SYS_openat, [folder, path.as_ptr() as usize, flags]) };
        if outcome == Err(Errno(libc::EMFILE)) {
            LACKED_DESCRIPTOR.store(true, Relaxed);
        }
        outcome.ok().map(Self)
    }

    /// What one `read` or `getdents64` returns.
    fn piece<'a>(&self, number: libc::c_long, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        debug_assert!(number == libc::SYS_read || number == libc::SYS_getdents64);
        // SAFETY: the buffer is as long as stated.
        let len = unsafe { call(number, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }.ok()?;
        buffer.get(..len)
    }

    /// Visits each of those, up to the end of the file.
    fn pieces(&self, number: libc::c_long, buffer: &mut Buffer, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        loop {
            match self.piece(number, buffer)? {
                [] => return Some(()),
                piece => visit(piece),
            }
        }
    }

    fn lines(&self, buffer: &mut Buffer, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        let (mut line, mut len) = ([0; LINE], 0);
        self.pieces(libc::SYS_read, buffer, &mut |piece| {
            for &byte in piece {
                if byte == b'\n' {
                    visit(line.get(..core::mem::take(&mut len)).unwrap_or_default());
                } else if let Some(place) = line.get_mut(len) {
                    *place = byte;
                    len += 1;
                }
            }
        })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        Descriptor(self.0).close();
    }
}

pub(super) fn number(text: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(core::str::from_utf8(text).ok()?, radix).ok()
}

/// The number in a line of the form `NAME: NUMBER`, which a unit may follow.
fn figure(line: &[u8], name: &[u8], radix: u32) -> Option<usize> {
    number(line.strip_prefix(name)?.trim_ascii_start().split(|&byte| byte == b' ').next()?, radix)
}
