//! Scans and wipes for a build without optimisation, where each vector operation would be several calls.
//!
//! The C library's routines are optimised whatever the build.

use core::ffi::{c_int, c_void};

use super::{Cipher, Cpu, LONGEST_SHORT, Region, isa};

unsafe extern "C" {
    fn memcmp(one: *const c_void, other: *const c_void, len: usize) -> c_int;
    fn memset(bytes: *mut c_void, value: c_int, len: usize) -> *mut c_void;
}

const STEP: usize = 4096;
static ZEROES: [u8; STEP] = [0; STEP];

/// # Safety
/// The bytes from `at` to `end`, if there are any, are readable.
unsafe fn is_zero(mut at: usize, end: usize) -> bool {
    while at < end {
        let len = if end - at < STEP { end - at } else { STEP };
        // SAFETY: both ranges have `len` bytes.
        if unsafe { memcmp(at as *const c_void, &raw const ZEROES as *const c_void, len) } != 0 {
            return false;
        }
        at += len;
    }
    true
}

/// Stands for the same instructions as `Native`. Tests have both.
#[cfg(not(ravelin_unoptimised))]
#[derive(Clone, Copy)]
pub(super) struct Unoptimised(#[allow(dead_code, reason = "only a proof")] pub(super) super::Native);
#[cfg(ravelin_unoptimised)]
use super::Native as Unoptimised;

impl Cpu for Unoptimised {
    type Short = isa::Wide;

    fn encrypt(self, cipher: &Cipher, block: [u64; 2]) -> [u64; 2] {
        // SAFETY: `self` vouches for the instructions.
        unsafe { isa::encrypt_unoptimised(&cipher.round_keys, block) }
    }

    fn is_zero(self, region: Region) -> bool {
        // SAFETY: a region is readable.
        unsafe { is_zero(region.start(), region.start() + region.len()) }
    }

    fn wipe(self, region: Region) {
        // SAFETY: a region may be wiped.
        unsafe { memset(region.start() as *mut c_void, 0, region.len()) };
    }

    unsafe fn short_are_zero<const N: usize>(self, starts: [usize; N], len: usize) -> bool {
        let mut index = 0;
        // SAFETY: the caller vouches for the ranges.
        while index < N && unsafe { is_zero(starts[index], starts[index] + len) } {
            index += 1;
        }
        index == N
    }

    unsafe fn short_is_zero_outside(self, at: usize, len: usize, from: usize, to: usize) -> bool {
        debug_assert!(from <= LONGEST_SHORT && to <= LONGEST_SHORT);
        // SAFETY: both parts lie in the caller's range.
        unsafe { is_zero(at, at + if from < len { from } else { len }) && is_zero(at + to, at + len) }
    }

    unsafe fn short_wipe(self, at: usize, len: usize) {
        // SAFETY: the caller vouches for the range.
        unsafe { memset(at as *mut c_void, 0, len) };
    }
}
