//! The Armv8 AES instructions and NEON.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute;

use super::RoundKeys;
use super::vector::Vector;

pub(super) type Wide = [uint8x16_t; 2];

/// Compiles functions for the instructions that [`super::Native`] stands for.
macro_rules! native_code {
    ($($function:item)*) => { $(#[target_feature(enable = "aes")] $function)* };
}
pub(crate) use native_code;

pub(super) fn is_supported() -> bool {
    const HWCAP_AES: libc::c_ulong = 1 << 3;
    // SAFETY: reads the auxiliary vector, which exists before any code runs.
    unsafe { libc::getauxval(libc::AT_HWCAP) & HWCAP_AES != 0 }
}

#[inline(always)]
pub(super) unsafe fn encrypt(keys: &RoundKeys, block: [u64; 2]) -> [u64; 2] {
    // SAFETY: the caller vouches for AES. The types are all sixteen plain bytes, equally aligned.
    unsafe {
        let keys = transmute::<&RoundKeys, &[uint8x16_t; 11]>(keys);
        let mut state = transmute::<[u64; 2], uint8x16_t>(block);
        for &key in &keys[..9] {
            state = vaesmcq_u8(vaeseq_u8(state, key));
        }
        transmute(veorq_u8(vaeseq_u8(state, keys[9]), keys[10]))
    }
}

/// Applies the AES S-box to four bytes. With all columns equal, shifting the rows changes nothing.
#[inline(always)]
pub(super) unsafe fn substitute(word: u32) -> u32 {
    // SAFETY: the caller vouches for AES.
    unsafe {
        let state = vaeseq_u8(vreinterpretq_u8_u32(vdupq_n_u32(word)), vdupq_n_u8(0));
        vgetq_lane_u32(vreinterpretq_u32_u8(state), 0)
    }
}

/// No register that a program may read has it.
pub(crate) fn core_number() -> Option<usize> {
    None
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}

/// Keeps earlier stores ahead of later ones, as other threads see them.
#[inline(always)]
pub(crate) fn order_stores() {
    // SAFETY: a barrier has no preconditions.
    unsafe { asm!("dmb ishst", options(nostack, preserves_flags)) }
}

impl Vector for Wide {
    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        // SAFETY: NEON is part of the baseline.
        unsafe { [vorrq_u8(self[0], other[0]), vorrq_u8(self[1], other[1])] }
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        // SAFETY: NEON is part of the baseline.
        unsafe { [vandq_u8(self[0], other[0]), vandq_u8(self[1], other[1])] }
    }

    #[inline(always)]
    unsafe fn is_zero(self) -> bool {
        // SAFETY: NEON is part of the baseline.
        unsafe { vmaxvq_u32(vreinterpretq_u32_u8(vorrq_u8(self[0], self[1]))) == 0 }
    }
}

#[cfg(any(ravelin_unoptimised, test))]
pub(super) use encrypt as encrypt_unoptimised;
