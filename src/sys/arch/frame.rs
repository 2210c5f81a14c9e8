//! The registers that unwinding needs.

use core::arch::asm;

/// DWARF's numbers for the stack pointer and the frame pointer.
pub(crate) const DWARF_SP: u64 = if cfg!(target_arch = "x86_64") { 7 } else { 31 };
pub(crate) const DWARF_FP: u64 = if cfg!(target_arch = "x86_64") { 6 } else { 29 };

/// A point in a running function. It is worth walking only until that function returns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) pc: usize,
    pub(crate) sp: usize,
    pub(crate) fp: usize,
    #[cfg(target_arch = "aarch64")]
    pub(crate) lr: usize,
}

#[cfg(target_arch = "x86_64")]
impl Frame {
    /// The frame of the function that this call is written in.
    #[inline(always)]
    pub(crate) fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: only copies registers. The frame pointer goes first, as an output may reuse it.
        unsafe {
            asm!(
                "mov {fp}, rbp", "lea {pc}, [rip]", "mov {sp}, rsp",
                fp = out(reg) fp, pc = out(reg) pc, sp = out(reg) sp,
                options(nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp }
    }

    /// The link register, on a CPU that has one.
    pub(crate) fn link(&self) -> Option<usize> {
        None
    }
}

#[cfg(target_arch = "aarch64")]
impl Frame {
    /// The frame of the function that this call is written in.
    #[inline(always)]
    pub(crate) fn here() -> Self {
        let (pc, sp, fp, lr);
        // SAFETY: only copies registers, into ones that are none of the sources.
        unsafe {
            asm!(
                "mov x9, x29", "mov x10, x30", "adr x11, .", "mov x12, sp",
                out("x9") fp, out("x10") lr, out("x11") pc, out("x12") sp,
                options(nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp, lr }
    }

    /// The link register, on a CPU that has one.
    pub(crate) fn link(&self) -> Option<usize> {
        Some(self.lr)
    }
}

/// A saved return address without its pointer authentication bits.
#[inline(always)]
pub(crate) fn code_address(saved: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    let saved = {
        let mut address = saved;
        // SAFETY: this is `xpaclri`, which changes only that register; older CPUs ignore it.
        unsafe { asm!("hint #7", inout("lr") address, options(pure, nomem, nostack)) };
        address
    };
    saved
}
