//! Writes that neither stall the program nor raise a signal in it.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::os::linux::call::{Errno, call};
use crate::sys::os::linux::descriptor::{Descriptor, Status};
use crate::sys::os::linux::signal::Blocked;

/// How long a reader that is merely slow gets to make room.
const PATIENCE_NS: usize = 200_000_000;

/// What a write can raise: for a reader that has gone, and for a file at its limit.
const RAISED: u64 = 1 << (libc::SIGPIPE - 1) | 1 << (libc::SIGXFSZ - 1);
/// While this is blocked, a job in the background may write to its terminal.
const STOPPING: u64 = 1 << (libc::SIGTTOU - 1);

/// Writes all of `bytes`, in one piece wherever the kernel allows that.
pub(super) fn write_all(to: Descriptor, status: Option<Status>, mut bytes: &[u8]) -> Result<(), Errno> {
    let is = |kind| status.is_some_and(|status| status.is(kind));
    let mut write = || {
        while !bytes.is_empty() {
            if !is(libc::S_IFREG) && !has_room(to) {
                return Err(Errno(libc::EAGAIN));
            }
            let (start, flags) =
                (bytes.as_ptr() as usize, (libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) as usize);
            // A pipe that has room has it for this much.
            let len = if is(libc::S_IFIFO) { bytes.len().min(libc::PIPE_BUF) } else { bytes.len() };
            let number = if is(libc::S_IFSOCK) { libc::SYS_sendto } else { libc::SYS_write };
            // SAFETY: the buffer is as long as stated. `write` ignores the flags.
            match unsafe { call(number, [to.0, start, len, flags]) } {
                Ok(0) => return Err(Errno(libc::EIO)),
                Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
                Err(Errno(libc::EINTR)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    without_signals(&mut write)
}

/// A reader that has let one wait run out gets no other, until there is room again.
fn has_room(descriptor: Descriptor) -> bool {
    static IS_STUCK: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    let is_stuck = &IS_STUCK[usize::from(descriptor.0 == 2)];
    let mut wanted = libc::pollfd { fd: descriptor.0 as i32, events: libc::POLLOUT, revents: 0 };
    let mut time = [0, if is_stuck.load(Relaxed) { 0 } else { PATIENCE_NS }];
    loop {
        // SAFETY: the array has the layout of a 64-bit `timespec`, from which the kernel takes the time spent.
        let ready =
            unsafe { call(libc::SYS_ppoll, [&raw mut wanted as usize, 1, time.as_mut_ptr() as usize]) };
        if ready != Err(Errno(libc::EINTR)) {
            is_stuck.store(ready == Ok(0), Relaxed);
            return ready != Ok(0);
        }
    }
}

fn without_signals(write: &mut dyn FnMut() -> Result<(), Errno>) -> Result<(), Errno> {
    const SET_SIZE: usize = size_of::<u64>();
    let (signals, mut pending) = (Blocked::these(RAISED | STOPPING), 0u64);
    let Some(before) = signals.before else { return write() };
    if before & RAISED != 0 {
        // SAFETY: the set has the kernel's size.
        let _ = unsafe { call(libc::SYS_rt_sigpending, [&raw mut pending as usize, SET_SIZE]) };
    }
    let outcome = write();
    if let Err(Errno(libc::EPIPE | libc::EFBIG)) = outcome {
        // A signal that was pending before is the program's, and stays.
        let (ours, no_time) = (RAISED & !pending, [0usize; 2]);
        // SAFETY: the kernel only reads the set and the time.
        let _ = unsafe {
            call(
                libc::SYS_rt_sigtimedwait,
                [&raw const ours as usize, 0, no_time.as_ptr() as usize, SET_SIZE],
            )
        };
    }
    outcome
}
