//! Loads from memory that Rust regards as uninitialised, or that another thread may be writing.
//!
//! A plain or volatile load would be undefined behaviour there. To the compiler, assembly is the machine's
//! own load, which gives some value.

use core::arch::asm;

/// # Safety
/// The word at `address` is mapped and readable.
#[inline(always)]
pub(crate) unsafe fn load_word(address: usize) -> usize {
    let word;
    // SAFETY: the caller vouches for the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
    }
    word
}

/// # Safety
/// The byte at `address` is mapped and readable.
#[inline(always)]
pub(crate) unsafe fn load_byte(address: usize) -> u8 {
    let byte: u32;
    // SAFETY: the caller vouches for the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("movzx {:e}, byte ptr [{}]", lateout(reg) byte, in(reg) address, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("ldrb {:w}, [{}]", lateout(reg) byte, in(reg) address, options(readonly, nostack, preserves_flags));
    }
    byte as u8
}
