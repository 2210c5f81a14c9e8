//! jemalloc's extensions. A program that links jemalloc passes the same blocks to these and to `malloc` and `free`.
//!
//! Some libraries call `sdallocx` wherever it exists, so these build on the functions in force.
//! Flags that choose an arena or a cache are ignored.
//!
//! # Safety
//! Each function asks of its caller what jemalloc's asks.

use core::ffi::c_int;
use core::ptr::null_mut;

use crate::cxx::arch::jump;
use crate::cxx::{export_matching, operator};
use crate::in_force;

/// What `malloc` and `realloc` guarantee.
const USUAL_ALIGN: usize = 16;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Flags(c_int);

impl Flags {
    fn align(self) -> usize {
        1 << (self.0 & 0x3f)
    }

    fn wants_zeroes(self) -> bool {
        self.0 & 0x40 != 0
    }
}

unsafe extern "C" fn allocate(size: usize, flags: Flags) -> *mut u8 {
    // SAFETY: `block` is a place for the result, which has `size` bytes.
    unsafe {
        if flags.align() <= USUAL_ALIGN {
            return if flags.wants_zeroes() { in_force::calloc(1, size) } else { in_force::malloc(size) };
        }
        let mut block = null_mut();
        if in_force::posix_memalign(&mut block, flags.align(), size) == 0 && flags.wants_zeroes() {
            block.write_bytes(0, size);
        }
        block
    }
}

unsafe extern "C" fn reallocate(old: *mut u8, size: usize, flags: Flags) -> *mut u8 {
    // SAFETY: the caller gives `old` up if this succeeds. Both blocks have `kept` bytes, and the new one `size`.
    unsafe {
        let kept = in_force::malloc_usable_size(old).min(size);
        if flags.align() <= USUAL_ALIGN {
            // A size of zero would free the block, and look like a failure.
            let new = in_force::realloc(old, size.max(1));
            if !new.is_null() && flags.wants_zeroes() {
                new.add(kept).write_bytes(0, size - kept);
            }
            return new;
        }
        let new = allocate(size, flags);
        if !new.is_null() {
            new.copy_from_nonoverlapping(old, kept);
            in_force::free(old);
        }
        new
    }
}

unsafe extern "C" fn size_of_block(block: *mut u8) -> usize {
    // SAFETY: passed on to the caller.
    unsafe { in_force::malloc_usable_size(block) }
}

unsafe extern "C" fn release(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { in_force::free(block) }
}

/// A block has exactly the size asked for. Zero means that no block can be so big.
extern "C" fn size_for(size: usize, flags: Flags) -> usize {
    if size.saturating_add(flags.align()) > isize::MAX as usize { 0 } else { size }
}

operator!("mallocx", jump!(), target = sym allocate);
operator!("rallocx", jump!(), target = sym reallocate);
// It answers with the old size, which says that the block could not be resized where it is.
operator!("xallocx", jump!(), target = sym size_of_block);
operator!("sallocx", jump!(), target = sym size_of_block);
operator!("dallocx", jump!(), target = sym release);
// The size is not checked: after `xallocx`, a correct caller may give one that the block never had.
operator!("sdallocx", jump!(), target = sym release);
operator!("nallocx", jump!(), target = sym size_for);
export_matching!("[mrxsdn]*allocx");
