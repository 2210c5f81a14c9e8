//! A stack of the allocator's own, for reports from a signal handler, whose stack may hold only a few pages.

use core::arch::naked_asm;

use super::process::page_size;
use super::signal::Blocked;
use crate::sys::arch::frame::Frame;
use crate::sys::pages::{Access, Pages};

/// As much as Rust gives a thread. Only the pages that are used take memory.
const ROOM: usize = 2 << 20;

/// Returns false: the system has no unwinder that is safe here, so the core reads `.eh_frame` itself.
#[inline(always)]
pub(crate) fn walk(_start: Frame, _visit: &mut dyn FnMut(usize) -> bool) -> bool {
    false
}

/// Runs `work` on a fresh stack with a guard below it, or on this one if no memory is left.
#[inline(never)]
pub(crate) fn with_room(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let Some(pages) = Pages::map(ROOM, Access::ReadWrite) else { return work() };
    // The kernel would take the signal stack for free, and start another handler on top of the running one.
    let _blocked = Blocked::asynchronous();
    debug_assert!(pages.end.is_multiple_of(16) && pages.len() > page_size());
    // SAFETY: the pages are fresh, and the call has returned before they go.
    unsafe {
        let _ = Pages::at(pages.start, page_size()).protect(Access::None);
        call_on(&mut work, run, pages.end);
        let _ = pages.unmap();
    }
}

/// Calls `function(argument)` with the stack pointer at `top`. The unwind table leads a backtrace back here.
///
/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that has room for the call.
#[unsafe(naked)]
unsafe extern "C" fn call_on<T>(argument: &mut T, function: extern "C" fn(&mut T), top: usize) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
}
