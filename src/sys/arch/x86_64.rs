//! AES-NI and AVX2.

use core::arch::x86_64::*;
use core::mem::transmute;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::RoundKeys;
use super::vector::Vector;

pub(super) type Wide = __m256i;

/// Compiles functions for the instructions that [`super::Native`] stands for.
macro_rules! native_code {
    ($($function:item)*) => { $(#[target_feature(enable = "aes,avx2,bmi1,bmi2")] $function)* };
}
pub(crate) use native_code;

#[allow(unused_unsafe, reason = "`cpuid` is safe only in newer compilers")]
pub(super) fn is_supported() -> bool {
    const AES_XSAVE_AVX: u32 = 1 << 25 | 1 << 27 | 1 << 28;
    const BMI1_AVX2_BMI2: u32 = 1 << 3 | 1 << 5 | 1 << 8;
    const KERNEL_SAVES_YMM: u64 = 0b110;
    // SAFETY: every x86-64 CPU has `cpuid`. One with XSAVE has `xgetbv`, and leaves beyond 7.
    unsafe {
        __cpuid(1).ecx & AES_XSAVE_AVX == AES_XSAVE_AVX
            && _xgetbv(0) & KERNEL_SAVES_YMM == KERNEL_SAVES_YMM
            && __cpuid_count(7, 0).ebx & BMI1_AVX2_BMI2 == BMI1_AVX2_BMI2
    }
}

#[inline(always)]
#[cfg(not(ravelin_unoptimised))]
pub(super) unsafe fn encrypt(keys: &RoundKeys, block: [u64; 2]) -> [u64; 2] {
    // SAFETY: the caller vouches for AES-NI. The types are all sixteen plain bytes, equally aligned.
    unsafe {
        let keys = transmute::<&RoundKeys, &[__m128i; 11]>(keys);
        let mut state = _mm_xor_si128(_mm_set_epi64x(block[1] as i64, block[0] as i64), keys[0]);
        for &key in &keys[1..10] {
            state = _mm_aesenc_si128(state, key);
        }
        transmute(_mm_aesenclast_si128(state, keys[10]))
    }
}

/// The same in one piece of assembly, since without optimisation each intrinsic is a call.
#[cfg(any(ravelin_unoptimised, test))]
pub(super) unsafe fn encrypt_unoptimised(keys: &RoundKeys, block: [u64; 2]) -> [u64; 2] {
    // SAFETY: the caller vouches for AES-NI, and the eleven keys are aligned.
    unsafe {
        let mut state = transmute::<[u64; 2], __m128i>(block);
        core::arch::asm!(
            "pxor {state}, [{keys}]",
            ".irp round, 1, 2, 3, 4, 5, 6, 7, 8, 9",
            "aesenc {state}, [{keys} + 16 * \\round]",
            ".endr",
            "aesenclast {state}, [{keys} + 160]",
            state = inout(xmm_reg) state, keys = in(reg) keys, options(pure, readonly, nostack, preserves_flags),
        );
        transmute(state)
    }
}

/// Applies the AES S-box to four bytes. With all columns equal, shifting the rows changes nothing.
#[inline(always)]
pub(super) unsafe fn substitute(word: u32) -> u32 {
    // SAFETY: the caller vouches for AES-NI.
    unsafe {
        _mm_cvtsi128_si32(_mm_aesenclast_si128(_mm_set1_epi32(word as i32), _mm_setzero_si128())) as u32
    }
}

/// The number that Linux keeps in a register of each core, if the CPU has `rdpid` to read it.
#[allow(unused_unsafe, reason = "`cpuid` is safe only in newer compilers")]
#[cfg_attr(windows, allow(dead_code, reason = "that system has a call for it"))]
pub(crate) fn core_number() -> Option<usize> {
    const RDPID: u32 = 1 << 22;
    const CORE_BITS: usize = 0xfff;
    /// Zero until it is known, since a virtual machine takes microseconds over `cpuid`.
    static FEATURES: AtomicU32 = AtomicU32::new(0);
    if FEATURES.load(Relaxed) == 0 {
        // SAFETY: every x86-64 CPU has `cpuid`, and its first leaf tells the last.
        FEATURES.store(1 | unsafe { if __cpuid(0).eax >= 7 { __cpuid_count(7, 0).ecx } else { 0 } }, Relaxed);
    }
    (FEATURES.load(Relaxed) & RDPID != 0).then(|| {
        let number: usize;
        // SAFETY: the CPU has the instruction, which only reads a register.
        unsafe { core::arch::asm!("rdpid {}", out(reg) number, options(nomem, nostack, preserves_flags)) };
        number & CORE_BITS
    })
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch(address as *const i8, _MM_HINT_T0) }
}

/// Keeps earlier stores ahead of later ones, as other threads see them.
#[inline(always)]
pub(crate) fn order_stores() {
    core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
}

impl Vector for Wide {
    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        // SAFETY: the caller vouches for AVX2.
        unsafe { _mm256_or_si256(self, other) }
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        // SAFETY: the caller vouches for AVX2.
        unsafe { _mm256_and_si256(self, other) }
    }

    #[inline(always)]
    unsafe fn is_zero(self) -> bool {
        // SAFETY: the caller vouches for AVX2.
        unsafe { _mm256_testz_si256(self, self) != 0 }
    }
}
