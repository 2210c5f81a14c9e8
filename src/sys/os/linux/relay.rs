//! A copy of each report for `ravelin run`, which looks up the names of its frames.
//!
//! The command leaves the program a socket, and names it as `RAVELIN_RELAY=DESCRIPTOR:INODE`. So it need
//! not stand between the program and its standard error.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::call::call;
use super::process;

/// Zero while there is no relay.
static INODE: AtomicUsize = AtomicUsize::new(0);
static DESCRIPTOR: AtomicUsize = AtomicUsize::new(0);

/// Call this at start-up: by the time of a report, the environment may lie in a damaged heap.
pub(crate) fn find() -> Option<()> {
    let mut fields = process::trusted_variable(b"RAVELIN_RELAY")?.split(|&byte| byte == b':').map(number);
    DESCRIPTOR.store(fields.next()??, Relaxed);
    INODE.store(fields.next()??, Relaxed);
    Some(())
}

fn number(digits: &[u8]) -> Option<usize> {
    digits.iter().try_fold(0usize, |sum, &digit| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
    })
}

/// Never blocks and raises no signal. Without a relay it makes no system call.
pub(crate) fn send(text: &[u8]) {
    let (descriptor, inode) = (DESCRIPTOR.load(Relaxed), INODE.load(Relaxed));
    // The program may have closed the socket, and given its number to a client's connection.
    if inode == 0 || text.is_empty() || inode_of(descriptor) != Some(inode) {
        return;
    }
    let flags = (libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) as usize;
    // SAFETY: the buffer is as long as stated.
    let _ = unsafe { call(libc::SYS_sendto, [descriptor, text.as_ptr() as usize, text.len(), flags]) };
}

fn inode_of(descriptor: usize) -> Option<usize> {
    let mut status = MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: on both architectures libc's `stat` is the kernel's.
    unsafe { call(libc::SYS_fstat, [descriptor, status.as_mut_ptr() as usize]) }.ok()?;
    // SAFETY: it holds only integers, and started as zeroes.
    Some(unsafe { status.assume_init_ref() }.st_ino as usize)
}
