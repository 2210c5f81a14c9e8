//! The entrances to the process's heap. A thread goes straight to the ladder, unless it is new or a mode is on.

use super::{ladder, local, modes, slow};
use crate::block::{Claim, Context, Request, Resize};
use crate::home::slab::quick::Quick;

/// Returns a new block, or null with `errno` set.
#[inline(always)]
pub fn allocate(request: Request) -> *mut u8 {
    allocate_in(request, Context::UNKNOWN)
}

/// Like [`allocate`], for a caller that knows the context.
#[inline(always)]
pub fn allocate_in(request: Request, context: Context) -> *mut u8 {
    match local::direct_cache() {
        Some((cpu, cache)) => ladder::allocate(cpu, cache, request),
        None => modes::allocate(request, context),
    }
}

/// Frees a block, or reports why `pointer` is not one. Keeps `errno`.
///
/// # Safety
/// If `pointer` is a live block, nothing uses that block again.
#[inline(always)]
pub unsafe fn free(pointer: *mut u8, claim: Claim) {
    // SAFETY: passed on to the caller.
    unsafe {
        match local::direct_cache() {
            Some((cpu, cache)) => ladder::free(cpu, cache, pointer as usize, claim),
            None => modes::free(pointer as usize, claim),
        }
    }
}

/// Resizes a block, moving it if it must. Null means that the block is as it was.
///
/// # Safety
/// As for [`free`], unless the result is null.
#[inline(always)]
pub unsafe fn reallocate(pointer: *mut u8, claim: Claim, request: Request) -> *mut u8 {
    // SAFETY: as in `free`.
    unsafe { reallocate_with(pointer, claim, request, allocate) }
}

/// The same, with a block from `allocate` if it must move.
///
/// # Safety
/// As for [`reallocate`], and `allocate` returns null or a new block of this heap.
#[inline(always)]
pub unsafe fn reallocate_with(
    pointer: *mut u8,
    claim: Claim,
    request: Request,
    allocate: impl FnOnce(Request) -> *mut u8,
) -> *mut u8 {
    let address = pointer as usize;
    let outcome = match local::direct_cache() {
        Some((cpu, cache)) => ladder::try_resize(cpu, (cache.config(), cache.map()), address, claim, request),
        None => modes::try_resize(address, claim, request),
    };
    let old_size = match outcome {
        Some(Resize::Done) => return pointer,
        Some(Resize::MustMove { old_size }) => old_size,
        // SAFETY: passed on to the caller.
        None => return unsafe { slow::resize_foreign(address, request.size) },
    };
    let moved = allocate(if request.size > old_size { request.growing() } else { request }.moving());
    if !moved.is_null() {
        // SAFETY: both blocks are the caller's, and have at least this many bytes.
        unsafe {
            slow::transfer(address, moved as usize, old_size.min(request.size));
            free(pointer, claim.moving());
        }
    }
    moved
}
