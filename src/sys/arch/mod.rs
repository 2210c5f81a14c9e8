//! The cipher, the zero scan and the wipe, on whatever instructions the CPU has.
//!
//! The fast path is compiled for [`Native`] and inlines them. All other code goes through
//! [`Detected`], which also serves CPUs without AES or wide vectors.

mod cipher;
pub(crate) mod frame;
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod isa;
pub(crate) mod load;
pub(crate) mod region;
pub(crate) mod registers;
pub(crate) mod sift;
pub(crate) mod tags;
#[cfg(test)]
mod tests;
#[cfg(any(ravelin_unoptimised, test))]
mod unoptimised;
mod vector;

pub(crate) use cipher::Cipher;
use cipher::RoundKeys;
#[cfg(not(windows))]
pub(crate) use isa::core_number;
pub(crate) use isa::{native_code, order_stores, prefetch};
pub(crate) use vector::{LONGEST_SHORT, SHORTEST};

use region::Region;

/// Tells the compiler that the branch which calls it is seldom taken.
#[cold]
#[inline(always)]
pub(crate) fn unlikely() {}

/// # Safety
/// The `short_` methods take ranges that a [`Region`] could describe, of [`SHORTEST`] to
/// [`LONGEST_SHORT`] bytes.
pub(crate) trait Cpu: Copy {
    /// The vector for short ranges. Whoever has a value of this type may use its instructions.
    type Short: vector::Vector;

    fn encrypt(self, cipher: &Cipher, block: [u64; 2]) -> [u64; 2];
    fn is_zero(self, region: Region) -> bool;
    fn wipe(self, region: Region);

    #[inline(always)]
    unsafe fn short_are_zero<const N: usize>(self, starts: [usize; N], len: usize) -> bool {
        // SAFETY: `self` vouches for the instructions, and the caller for the ranges.
        unsafe { vector::short_are_zero::<Self::Short, N>(starts, len) }
    }

    /// Ignores the offsets `from..to`, which are at most [`LONGEST_SHORT`].
    #[inline(always)]
    unsafe fn short_is_zero_outside(self, at: usize, len: usize, from: usize, to: usize) -> bool {
        // SAFETY: `self` vouches for the instructions, and the caller for the range.
        unsafe { vector::short_is_zero_outside::<Self::Short>(at, len, from, to) }
    }

    #[inline(always)]
    unsafe fn short_wipe(self, at: usize, len: usize) {
        // SAFETY: `self` vouches for the instructions, and the caller for the range.
        unsafe { vector::short_wipe::<Self::Short>(at, len) }
    }
}

/// Proof that the CPU has AES and wide vectors. Use it inside `native_code!` only, or it is slow.
#[derive(Clone, Copy)]
pub(crate) struct Native(());

impl Native {
    /// # Safety
    /// [`Detected::native`] has returned one.
    #[inline(always)]
    pub(crate) const unsafe fn assume() -> Self {
        Self(())
    }
}

#[cfg(not(ravelin_unoptimised))]
impl Cpu for Native {
    type Short = isa::Wide;

    #[inline(always)]
    fn encrypt(self, cipher: &Cipher, block: [u64; 2]) -> [u64; 2] {
        // SAFETY: `self` vouches for the instructions.
        unsafe { isa::encrypt(&cipher.round_keys, block) }
    }

    #[inline(always)]
    fn is_zero(self, region: Region) -> bool {
        // SAFETY: `self` vouches for the instructions.
        unsafe { vector::is_zero::<isa::Wide>(region) }
    }

    #[inline(always)]
    fn wipe(self, region: Region) {
        // SAFETY: `self` vouches for the instructions.
        unsafe { vector::wipe::<isa::Wide>(region) }
    }
}

native_code! {
    unsafe fn encrypt_natively(cpu: Native, cipher: &Cipher, block: [u64; 2]) -> [u64; 2] {
        cpu.encrypt(cipher, block)
    }

    unsafe fn is_zero_natively(cpu: Native, region: Region) -> bool {
        cpu.is_zero(region)
    }

    unsafe fn wipe_natively(cpu: Native, region: Region) {
        cpu.wipe(region);
    }
}

/// Chooses between the native and the portable routines at each call.
#[derive(Clone, Copy)]
pub(crate) struct Detected(Option<Native>);

type Portable = [u64; 4];

impl Detected {
    pub(crate) fn new(force_portable: bool) -> Self {
        Self((!force_portable && isa::is_supported()).then_some(Native(())))
    }

    pub(crate) fn native(self) -> Option<Native> {
        self.0
    }
}

impl Cpu for Detected {
    type Short = Portable;

    #[inline]
    fn encrypt(self, cipher: &Cipher, block: [u64; 2]) -> [u64; 2] {
        match self.0 {
            // SAFETY: the CPU has the instructions.
            Some(cpu) => unsafe { encrypt_natively(cpu, cipher, block) },
            None => cipher.encrypt_portably(block),
        }
    }

    #[inline(never)]
    fn is_zero(self, region: Region) -> bool {
        match self.0 {
            // SAFETY: the CPU has the instructions.
            Some(cpu) => unsafe { is_zero_natively(cpu, region) },
            // SAFETY: needs no special instructions.
            None => unsafe { vector::is_zero::<Portable>(region) },
        }
    }

    #[inline(never)]
    fn wipe(self, region: Region) {
        match self.0 {
            // SAFETY: the CPU has the instructions.
            Some(cpu) => unsafe { wipe_natively(cpu, region) },
            // SAFETY: needs no special instructions.
            None => unsafe { vector::wipe::<Portable>(region) },
        }
    }

    // Unrolled over narrow vectors, these are too long to repeat in each slow path.

    #[inline(never)]
    unsafe fn short_are_zero<const N: usize>(self, starts: [usize; N], len: usize) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { vector::short_are_zero::<Portable, N>(starts, len) }
    }

    #[inline(never)]
    unsafe fn short_is_zero_outside(self, at: usize, len: usize, from: usize, to: usize) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { vector::short_is_zero_outside::<Portable>(at, len, from, to) }
    }
}
