//! The entrances under `typed`, where each thread tries its own bins before the slow path.
//!
//! The functions in `native_code!` are safe to call with what `own_bins` gives.

use super::{heap, local, slow, started};
use crate::block::{Claim, Context, Request};
use crate::home::slab::Cache;
use crate::home::slab::typed::Bins;
use crate::sys::arch::frame::Frame;
use crate::sys::arch::{Native, native_code};
use crate::unwind;

/// The thread's cache and bins, if it has them and the CPU has the instructions of the quick path.
///
/// # Safety
/// Neither is used again once the slow path starts.
#[inline(always)]
unsafe fn own_bins() -> Option<(&'static mut Cache, &'static mut Bins)> {
    // SAFETY: passed on to the caller.
    unsafe {
        let cache = local::exclusive_cache()?;
        let bins = Bins::of(cache).filter(|bins| bins.is_native)?;
        Some((cache, bins))
    }
}

/// Allocates in a context that the caller knows.
#[inline(always)]
pub(super) fn allocate_in(request: Request, context: Context) -> *mut u8 {
    // SAFETY: the references are passed on.
    unsafe {
        match own_bins() {
            Some((cache, bins)) => allocate_plain(request, context, cache, bins),
            None => slow::allocate_in(request, context),
        }
    }
}

/// Until the heap has started nobody knows, and its first block needs a context too.
#[inline(always)]
pub(super) fn may_be_in_force() -> bool {
    started().is_none_or(|heap| heap.slab.typed.is_some())
}

/// Allocates in the context of the call stack, which starts at this function's caller.
#[inline(never)]
pub(super) fn allocate(request: Request) -> *mut u8 {
    allocate_above(Frame::here(), request)
}

#[inline(always)]
pub(super) fn allocate_above(frame: Frame, request: Request) -> *mut u8 {
    let depth =
        heap().filter(|heap| heap.slab.typed.is_some()).map_or(0, |heap| heap.config.settings.context_depth);
    allocate_in(request, Context::of_stack(unwind::fingerprint(frame, depth)))
}

/// # Safety
/// As for [`super::free`].
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    // SAFETY: the reference is passed on; the caller answers for the block.
    unsafe {
        match own_bins() {
            Some((_, bins)) => free_plain(address, claim, bins),
            None => slow::free(address, claim),
        }
    }
}

native_code! {
    #[inline(never)]
    unsafe fn allocate_plain(request: Request, context: Context, cache: *mut Cache, bins: *mut Bins) -> *mut u8 {
        // SAFETY: see the module's note.
        unsafe {
            match (*bins).try_allocate::<true>(Native::assume(), &mut *cache, context, request) {
                Some(address) => address as *mut u8,
                None => allocate_any(request, context, cache, bins),
            }
        }
    }

    #[inline(never)]
    unsafe fn allocate_any(request: Request, context: Context, cache: *mut Cache, bins: *mut Bins) -> *mut u8 {
        // SAFETY: see the module's note.
        match unsafe { (*bins).try_allocate::<false>(Native::assume(), &mut *cache, context, request) } {
            Some(address) => address as *mut u8,
            None => slow::allocate_in(request, context),
        }
    }

    #[inline(never)]
    unsafe fn free_plain(address: usize, claim: Claim, bins: *mut Bins) {
        // SAFETY: see the module's note.
        unsafe {
            if (*bins).try_free::<true>(Native::assume(), address, claim).is_none() {
                free_any(address, claim, bins);
            }
        }
    }

    #[inline(never)]
    unsafe fn free_any(address: usize, claim: Claim, bins: *mut Bins) {
        // SAFETY: see the module's note.
        unsafe {
            if (*bins).try_free::<false>(Native::assume(), address, claim).is_none() {
                slow::free(address, claim);
            }
        }
    }
}
