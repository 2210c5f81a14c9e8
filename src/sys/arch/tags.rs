//! Arm's memory tags: four bits in a pointer's top byte, which must equal those of the 16 bytes that it touches.
//!
//! On other CPUs [`EXIST`] is false, which removes every caller at compile time.

#[cfg(target_arch = "aarch64")]
use core::arch::asm;

pub(crate) const EXIST: bool = cfg!(target_arch = "aarch64");

/// The bytes that share one tag.
pub(crate) const SPAN: usize = 16;

const SHIFT: u32 = 56;

/// Zero is the tag of fresh memory and of ordinary pointers.
pub(crate) type Tag = u8;

/// The address in a pointer, and its tag. Any other bit of the top byte stays in the address.
pub(crate) const fn split(pointer: usize) -> (usize, Tag) {
    (pointer & !(0xf << SHIFT), (pointer >> SHIFT) as u8 & 0xf)
}

pub(crate) const fn join(address: usize, tag: Tag) -> usize {
    debug_assert!(tag < 16);
    address | (tag as usize) << SHIFT
}

/// Gives a tag to the memory between two multiples of [`SPAN`].
///
/// # Safety
/// Tags are on, the memory is writable, and nothing that is correct will use it with another tag.
pub(crate) unsafe fn set(start: usize, end: usize, tag: Tag) {
    debug_assert!((start | end).is_multiple_of(SPAN) && start <= end && tag < 16);
    #[cfg(target_arch = "aarch64")]
    for address in (start..end).step_by(SPAN) {
        // SAFETY: passed on to the caller.
        unsafe {
            asm!(".arch_extension memtag", "stg {0}, [{0}]", in(reg) join(address, tag), options(nostack, preserves_flags));
        }
    }
}

/// While this lives, the thread's accesses are not checked. Those of its signal handlers still are.
pub(crate) struct Unchecked {
    #[cfg(target_arch = "aarch64")]
    before: usize,
}

impl Unchecked {
    /// # Safety
    /// The CPU has memory tags.
    #[inline(always)]
    pub(crate) unsafe fn begin() -> Self {
        #[cfg(target_arch = "aarch64")]
        let before;
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the caller vouches for the register.
        unsafe {
            asm!(".arch_extension memtag", "mrs {}, tco", "msr tco, #1", out(reg) before, options(nostack, preserves_flags));
        }
        Self {
            #[cfg(target_arch = "aarch64")]
            before,
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Drop for Unchecked {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `begin` has used the same register.
        unsafe {
            asm!(".arch_extension memtag", "msr tco, {}", in(reg) self.before, options(nostack, preserves_flags))
        }
    }
}
