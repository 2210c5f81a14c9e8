//! The entrances while a heap profile is taken. Each does what the usual one would, and tells the samples.
//!
//! A cache from `local::sampled_cache` is used on the terms of a fast one.

use super::{allocate_cached, free_cached, resize};
use crate::block::{Claim, Context, Request, Resize};
use crate::global::profile::samples;
#[cfg(not(ravelin_without = "typed"))]
use crate::global::typed;
use crate::global::{detour, local};
use crate::home::slab::Cache;
use crate::sys::arch::frame::Frame;

#[inline(always)]
pub(super) fn allocate(request: Request) -> *mut u8 {
    allocate_in(request, Context::UNKNOWN)
}

#[inline(always)]
pub(super) fn allocate_in(request: Request, context: Context) -> *mut u8 {
    // SAFETY: see the module's note.
    unsafe {
        match local::sampled_cache() {
            Some(cache) => allocate_quickly(request, cache),
            None => allocate_any(request, context),
        }
    }
}

/// Apart, so that most allocations save few registers.
#[inline(never)]
unsafe fn allocate_quickly(request: Request, cache: *mut Cache) -> *mut u8 {
    // SAFETY: see the module's note.
    offer(unsafe { allocate_cached(request, cache) }, request.size)
}

#[inline(never)]
fn allocate_any(request: Request, context: Context) -> *mut u8 {
    let block = if context == Context::UNKNOWN {
        without_sampling!(allocate_above(Frame::here(), request))
    } else {
        without_sampling!(allocate_in(request, context))
    };
    offer(block, request.size)
}

/// Samples a new block if it is chosen, with the stack above the calling function.
#[inline(always)]
fn offer(block: *mut u8, size: usize) -> *mut u8 {
    if let Some(samples) = samples()
        && samples.is_chosen(block as usize, size)
        && !block.is_null()
    {
        samples.add(block as usize, size, Frame::here());
    }
    block
}

/// # Safety
/// As for [`super::free`].
#[inline(always)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    let is_unsampled = samples().is_some_and(|samples| !samples.may_hold(address));
    // SAFETY: see the module's note; the caller answers for the block.
    unsafe {
        match local::sampled_cache() {
            Some(cache) if is_unsampled => free_cached(address, claim, cache),
            _ => free_any(address, claim),
        }
    }
}

/// Apart, so that most frees save no registers.
#[inline(never)]
unsafe fn free_any(address: usize, claim: Claim) {
    forget(address);
    // SAFETY: as in `free`.
    unsafe {
        match local::sampled_cache() {
            Some(cache) => free_cached(address, claim, cache),
            None => without_sampling!(free(address, claim)),
        }
    }
}

/// Drops the block's sample, if it has one.
#[inline(always)]
fn forget(address: usize) {
    if let Some(samples) = samples()
        && samples.may_hold(address)
        && samples.was_chosen(address)
    {
        samples.remove(address);
    }
}

/// A block that is resized where it is counts as a new one.
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    forget(address);
    // SAFETY: see the module's note.
    let quick = unsafe { local::sampled_cache().and_then(|cache| resize(address, claim, request, cache)) };
    let outcome = quick.or_else(|| without_sampling!(try_resize(address, claim, request)));
    if outcome == Some(Resize::Done) {
        offer(address as *mut u8, request.size);
    }
    outcome
}
