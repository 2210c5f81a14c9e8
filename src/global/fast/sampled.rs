//! The entrances while a heap profile is taken. Each does what the usual one would, and tells the samples.

use super::{allocate_cached, free_cached, resize};
use crate::block::{Claim, Context, Request, Resize};
use crate::global::profile::{Samples, samples};
#[cfg(not(ravelin_without = "typed"))]
use crate::global::typed;
use crate::global::{detour, local, slow};
use crate::home::slab::Cache;
use crate::sys::arch::frame::Frame;

/// The cache that would be the thread's fast one, were sampling off.
///
/// # Safety
/// The reference is not used again once the slow path starts.
#[inline(always)]
unsafe fn fast_cache(samples: &Samples) -> Option<&'static mut Cache> {
    // SAFETY: passed on to the caller.
    unsafe { local::exclusive_cache() }.filter(|_| samples.has_fast_path)
}

#[inline(never)]
pub(super) fn allocate(request: Request) -> *mut u8 {
    allocate_here(request, Context::UNKNOWN)
}

#[inline(never)]
pub(super) fn allocate_in(request: Request, context: Context) -> *mut u8 {
    allocate_here(request, context)
}

#[inline(always)]
fn allocate_here(request: Request, context: Context) -> *mut u8 {
    let Some(samples) = samples() else { return slow::allocate_in(request, context) };
    // SAFETY: the cache is passed on.
    let block = match unsafe { fast_cache(samples) } {
        // SAFETY: see `fast_cache`.
        Some(cache) => unsafe { allocate_cached(request, cache) },
        #[cfg(not(ravelin_without = "typed"))]
        None if typed::may_be_in_force() && context == Context::UNKNOWN => {
            typed::allocate_above(Frame::here(), request)
        }
        #[cfg(not(ravelin_without = "typed"))]
        None if typed::may_be_in_force() => typed::allocate_in(request, context),
        None => detour::allocate_above(Frame::here, request, context),
    };
    if samples.is_chosen(block as usize, request.size) && !block.is_null() {
        samples.add(block as usize, request.size, Frame::here());
    }
    block
}

/// # Safety
/// As for [`super::free`].
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    // SAFETY: the cache is passed on; the caller answers for the block.
    unsafe {
        match samples().filter(|samples| !samples.may_hold(address)).and_then(|samples| fast_cache(samples)) {
            Some(cache) => free_cached(address, claim, cache),
            None => free_any(address, claim),
        }
    }
}

/// Apart, so that most frees save no registers.
#[inline(never)]
unsafe fn free_any(address: usize, claim: Claim) {
    // SAFETY: as in `free`.
    unsafe {
        match samples().and_then(|samples| forget(samples, address)) {
            Some(cache) => free_cached(address, claim, cache),
            None => without_sampling!(free(address, claim)),
        }
    }
}

/// Drops the block's sample if it has one, and gives what [`fast_cache`] does, on its terms.
#[inline(always)]
unsafe fn forget(samples: &Samples, address: usize) -> Option<&'static mut Cache> {
    if samples.may_hold(address) && samples.was_chosen(address) {
        samples.remove(address);
    }
    // SAFETY: passed on to the caller.
    unsafe { fast_cache(samples) }
}

/// A block that is resized where it is counts as a new one.
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    let samples = samples()?;
    // SAFETY: the reference ends with the call.
    let quick = unsafe { forget(samples, address).and_then(|cache| resize(address, claim, request, cache)) };
    let outcome = quick.or_else(|| without_sampling!(try_resize(address, claim, request)));
    if outcome == Some(Resize::Done) && samples.is_chosen(address, request.size) {
        samples.add(address, request.size, Frame::here());
    }
    outcome
}
