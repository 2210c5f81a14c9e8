//! The registers that a search for pointers must see or change.

use core::arch::asm;

/// Runs `work` below a copy of the registers that this thread's callers may still be using.
#[inline(never)]
pub(crate) fn with_copy_on_stack(work: &mut dyn FnMut()) {
    let mut saved = [0usize; 20];
    // SAFETY: the stores stay within the array.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
            "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
            in("rax") saved.as_mut_ptr(), options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
            "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "str x29, [x0, 80]",
            "stp d8, d9, [x0, 96]", "stp d10, d11, [x0, 112]", "stp d12, d13, [x0, 128]",
            "stp d14, d15, [x0, 144]",
            in("x0") saved.as_mut_ptr(), options(nostack, preserves_flags),
        );
    }
    work();
    core::hint::black_box(&saved);
}

/// Proof that the system has protection keys on, by which a page that is listed as readable can fault.
#[derive(Clone, Copy)]
pub(crate) struct ProtectionKeys(());

impl ProtectionKeys {
    #[allow(unused_unsafe, reason = "`cpuid` is safe only in newer compilers")]
    pub(crate) fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            use core::arch::x86_64::{__cpuid, __cpuid_count};
            const OSPKE: u32 = 1 << 4;
            // SAFETY: every x86-64 CPU has `cpuid`.
            unsafe { __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ecx & OSPKE != 0 }.then_some(Self(()))
        }
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// Runs `work` with access to the pages of every key.
    pub(crate) fn all_open(self, work: &mut dyn FnMut()) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `self` vouches for the instructions, and the rights end as they were.
        unsafe {
            let rights: u32;
            asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _, options(nostack, preserves_flags));
            asm!("wrpkru", in("eax") 0, in("ecx") 0, in("edx") 0, options(nostack, preserves_flags));
            work();
            asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        work();
    }
}
