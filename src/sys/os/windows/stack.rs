//! Walks the stack by the tables that every x86-64 image has.

use core::ptr::null_mut;

use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, RtlLookupFunctionEntry, RtlVirtualUnwind};

use super::thread::{STACK_BASE, STACK_LIMIT, environment_word};
use crate::sys::arch::frame::Frame;
use crate::sys::arch::load::{load_byte, load_word};

/// The system wants more alignment than the binding declares.
#[repr(align(16))]
struct Registers(CONTEXT);

/// Calls `visit` with each return address above `start`, until it returns false. Returns true: the system can.
#[allow(non_snake_case, reason = "named after the registers' fields")]
pub(crate) fn walk(start: Frame, visit: &mut dyn FnMut(usize) -> bool) -> bool {
    // SAFETY: both offsets are in the block.
    let stack = unsafe { environment_word(STACK_LIMIT) as u64..environment_word(STACK_BASE) as u64 - 8 };
    let (Rip, Rsp, Rbp) = (start.pc as u64, start.sp as u64, start.fp as u64);
    let Registers(frame) = &mut Registers(CONTEXT { Rip, Rsp, Rbp, ..CONTEXT::default() });
    while stack.contains(&frame.Rsp) {
        let (below, mut image) = (frame.Rsp, 0);
        // SAFETY: the frame is on this thread's stack, and its function is one that the thread will return into.
        unsafe {
            let function = RtlLookupFunctionEntry(frame.Rip, &mut image, null_mut());
            if let Some(entry) = function.as_ref() {
                // The low half of the table's fourth byte names the frame's register. Only `rbp` is known here.
                const RBP: u8 = 5;
                let table = image as usize + entry.Anonymous.UnwindInfoAddress as usize;
                if !table.is_multiple_of(4) || !matches!(load_byte(table + 3) & 0xf, 0 | RBP) {
                    break;
                }
                RtlVirtualUnwind(0, image, frame.Rip, function, frame, &mut null_mut(), &mut 0, null_mut());
            } else if frame.Rsp == Rsp {
                // Only a function that calls none may have no table. It leaves the stack as it found it.
                (frame.Rip, frame.Rsp) = (load_word(start.sp) as u64, Rsp + 8);
            }
        }
        if frame.Rsp <= below || frame.Rip == 0 || !visit(frame.Rip as usize) {
            break;
        }
    }
    true
}

/// Runs `work`. An exception is handled on the thread's own stack, which has room.
pub(crate) fn with_room(work: &mut dyn FnMut()) {
    work();
}
