//! What the core and every system tell each other about faults, unwind tables and `fork`.

use crate::sys::arch::frame::Frame;

/// A load or a store that the system refused.
pub(crate) struct Fault {
    pub(crate) address: usize,
    /// Nothing, where the CPU's own word was not passed on.
    pub(crate) is_write: Option<bool>,
    /// The pointer had the wrong memory tag. If the CPU says so only later, `address` is zero.
    pub(crate) is_wrong_tag: bool,
    /// The thread had suspended the checks of tags, as it does inside the allocator.
    pub(crate) was_unchecked: bool,
    pub(crate) frame: Frame,
}

pub(crate) trait Judge {
    /// Returns whether the instruction can run again. Runs in the handler for faults.
    fn resolves(fault: &Fault) -> bool;
}

/// A module's `.eh_frame_hdr`, and the read-only segment around it, which holds `.eh_frame` too.
#[derive(Clone, Copy)]
pub(crate) struct UnwindSegment<'a> {
    pub(crate) bytes: &'a [u8],
    /// Where `bytes` lie in memory.
    pub(crate) address: usize,
    /// The offset of `.eh_frame_hdr` in `bytes`.
    pub(crate) header: usize,
}

/// Where a handler of `fork` runs.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Before,
    InParent,
    InChild,
}
