//! The file or the datagram socket that a path names. Each failure is an `errno`.

use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::write::write_all;
use crate::sys::os::linux::auxiliary::is_privileged;
use crate::sys::os::linux::call::{Errno, call};
use crate::sys::os::linux::descriptor::{Control, Descriptor, Status};

pub(crate) const SYSLOG: &CStr = c"/dev/log";

/// Shell scripts pick numbers up to 255 for their own descriptors, and `select` ends at 1023.
const OUT_OF_THE_WAY: [usize; 2] = [900, 3];

static HELD: AtomicUsize = AtomicUsize::new(0);
/// Zero while nothing is held.
static HELD_IDENTITY: AtomicU64 = AtomicU64::new(0);

/// Opens the log now, so that it still works after `chroot` or a change of user.
pub(crate) fn hold(path: &CStr) -> Result<(), i32> {
    let keep = |opened: Descriptor| {
        let identity = opened.status()?.identity;
        let move_to = |least| opened.control(Control::DuplicateFrom(least));
        HELD.store(move_to(OUT_OF_THE_WAY[0]).or_else(|_| move_to(OUT_OF_THE_WAY[1]))?, Relaxed);
        HELD_IDENTITY.store(identity, Relaxed);
        Ok(())
    };
    with_open(path, &keep)
}

/// Undoes [`hold`], for a library that is unloaded.
pub(crate) fn let_go() {
    if let Some((descriptor, _)) = held() {
        HELD_IDENTITY.store(0, Relaxed);
        descriptor.close();
    }
}

/// The program may have closed the descriptor, and given its number to another file.
fn held() -> Option<(Descriptor, Status)> {
    let (descriptor, identity) = (Descriptor(HELD.load(Relaxed)), HELD_IDENTITY.load(Relaxed));
    let status = (identity != 0).then(|| descriptor.status().ok())??;
    (status.identity == identity).then_some((descriptor, status))
}

/// Adds `text` to the log that is held, or else to whatever `path` names by now.
pub(crate) fn append(path: &CStr, text: &[u8]) -> Result<(), i32> {
    if let Some((descriptor, status)) = held().filter(|(_, status)| !status.is_deleted) {
        match write_all(descriptor, Some(status), text) {
            // The listener has been restarted.
            Err(Errno(libc::ECONNREFUSED | libc::ENOTCONN)) => {}
            outcome => return outcome.map_err(|Errno(number)| number),
        }
    }
    with_open(path, &|opened| write_all(opened, opened.status().ok(), text))
}

fn with_open(path: &CStr, work: &dyn Fn(Descriptor) -> Result<(), Errno>) -> Result<(), i32> {
    // Where no logger runs, `/dev/log` must not become a file.
    let file = if path == SYSLOG { Err(Errno(libc::ENXIO)) } else { create(path, libc::O_APPEND) };
    let opened = if file == Err(Errno(libc::ENXIO)) { connect(path) } else { file };
    let outcome = opened.and_then(|opened| {
        let outcome = work(opened);
        opened.close();
        outcome
    });
    outcome.map_err(|Errno(number)| number)
}

/// Opens a file for writing, and creates it if need be.
///
/// Whoever starts a privileged program chooses its folder and may plant links, so neither is followed.
fn create(path: &CStr, flags: c_int) -> Result<Descriptor, Errno> {
    let flags = flags | libc::O_WRONLY | libc::O_CREAT;
    match is_privileged() {
        false => Descriptor::open(path, flags),
        true if !path.to_bytes().starts_with(b"/") => Err(Errno(libc::EPERM)),
        true if flags & libc::O_TRUNC != 0 => Descriptor::open(path, flags | libc::O_EXCL),
        true => Descriptor::open(path, flags | libc::O_NOFOLLOW),
    }
}

fn connect(path: &CStr) -> Result<Descriptor, Errno> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    let name = address.sun_path.get_mut(..=path.count_bytes()).ok_or(Errno(libc::ENAMETOOLONG))?;
    for (place, &byte) in name.iter_mut().zip(path.to_bytes()) {
        *place = byte as _;
    }
    let kind = (libc::SOCK_DGRAM | libc::SOCK_CLOEXEC) as usize;
    // SAFETY: the call touches no memory.
    let socket = Descriptor(unsafe { call(libc::SYS_socket, [libc::AF_UNIX as usize, kind]) }?);
    // SAFETY: the address is as long as stated.
    match unsafe { call(libc::SYS_connect, [socket.0, &raw const address as usize, size_of_val(&address)]) } {
        Ok(_) => Ok(socket),
        Err(error) => {
            socket.close();
            Err(error)
        }
    }
}

/// A file that is written from its start, and closed with this value.
pub(crate) struct NewFile(Descriptor, Option<Status>);

impl NewFile {
    pub(crate) fn create(path: &CStr) -> Result<Self, i32> {
        let file = create(path, libc::O_TRUNC);
        file.map(|file| Self(file, file.status().ok())).map_err(|Errno(number)| number)
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), i32> {
        write_all(self.0, self.1, bytes).map_err(|Errno(number)| number)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        self.0.close();
    }
}
