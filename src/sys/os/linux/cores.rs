//! The core that a thread runs on, without a system call, since a seccomp filter may kill on that.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::{link, thread};
use crate::sys::arch;

/// The core that this thread ran on a moment ago, if the kernel or the CPU says.
pub(crate) fn current() -> Option<usize> {
    from_rseq().or_else(arch::core_number)
}

fn from_rseq() -> Option<usize> {
    const CPU_ID: isize = 4;
    let place = thread::identity().wrapping_add_signed(link::rseq_offset()? + CPU_ID);
    // SAFETY: the area is part of this thread's own storage. The number is negative until it is registered.
    usize::try_from(unsafe { &*(place as *const AtomicI32) }.load(Relaxed)).ok()
}
