//! A copy of each report for `ravelin run`, which looks up the names of its frames.
//!
//! The command leaves the program a socket, and names it as `RAVELIN_RELAY=DESCRIPTOR:INODE`. So it need
//! not stand between the program and its standard error.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::call::call;
use super::descriptor::Descriptor;
use super::process;
use super::procfs::number;

/// Zero while there is no relay.
static INODE: AtomicUsize = AtomicUsize::new(0);
static DESCRIPTOR: AtomicUsize = AtomicUsize::new(0);

/// Call this at start-up: by the time of a report, the environment may lie in a damaged heap.
pub(crate) fn find() -> Option<()> {
    let fields = process::trusted_variable(b"RAVELIN_RELAY")?.split(|&byte| byte == b':');
    let mut fields = fields.map(|digits| number(digits, 10));
    DESCRIPTOR.store(fields.next()??, Relaxed);
    INODE.store(fields.next()??, Relaxed);
    Some(())
}

/// Goes before a report that the command's own standard error has not had.
const UNSEEN: &[u8] = b"ravelin-unseen\n";

/// Never blocks and raises no signal. Without a relay it makes no system call.
pub(crate) fn send(report: &[u8], is_on_stderr: bool) {
    let (descriptor, inode) = (DESCRIPTOR.load(Relaxed), INODE.load(Relaxed));
    // The program may have closed the socket, and given its number to a client's connection.
    if inode == 0 || Descriptor(descriptor).status().map(|status| status.inode) != Ok(inode as u64) {
        return;
    }
    let pieces = [if is_on_stderr { &[] } else { UNSEEN }, report];
    let pieces = pieces.map(|piece| [piece.as_ptr() as usize, piece.len()]);
    let message = [0, 0, pieces.as_ptr() as usize, pieces.len(), 0, 0, 0];
    let flags = (libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) as usize;
    // SAFETY: the arrays have the layouts of the kernel's `msghdr` and `iovec`.
    let _ = unsafe { call(libc::SYS_sendmsg, [descriptor, message.as_ptr() as usize, flags]) };
}
