//! Where threads without a fast cache come in. Under `typed` that is all of them, and each tries its pools.
//!
//! The functions in `native_code!` are safe to call with what `own_pools` gives.

use super::{fast, heap, local, slow};
use crate::block::{Claim, Request, Resize};
use crate::cache::Cache;
use crate::sys::cpu::{Native, native_code};
use crate::typed::{Context, Pools};

/// The thread's cache and pools, if it has them and the CPU has the instructions of the quick path.
///
/// # Safety
/// Neither is used again once the slow path starts.
#[inline(always)]
unsafe fn own_pools() -> Option<(&'static mut Cache, &'static mut Pools)> {
    // SAFETY: passed on to the caller.
    unsafe {
        let cache = local::existing_cache()?;
        let pools = Pools::of(cache).filter(|pools| pools.is_native)?;
        Some((cache, pools))
    }
}

/// Like [`fast::allocate`], for a caller that knows the context. Other profiles ignore it.
#[inline(always)]
pub fn allocate_in(request: Request, context: Context) -> *mut u8 {
    // SAFETY: the references are passed on, or not used.
    unsafe {
        if local::fast_cache().is_some() {
            return fast::allocate(request);
        }
        match own_pools().filter(|_| context != Context::UNKNOWN) {
            Some((cache, pools)) => allocate_plain(request, context, cache, pools),
            None if context == Context::UNKNOWN => allocate(request),
            None => slow::allocate_in(request, context),
        }
    }
}

/// Allocates in the context of the call stack, which starts at this function's caller.
#[cold]
#[inline(never)]
pub(super) fn allocate(request: Request) -> *mut u8 {
    // SAFETY: the reference ends with this statement.
    let depth = unsafe { own_pools() }.map(|(_, pools)| pools.stack_depth()).or_else(|| {
        heap().filter(|heap| heap.typed.is_some()).map(|heap| heap.config.settings.context_depth)
    });
    let Some(depth) = depth else { return slow::allocate(request) };
    let context = Context::of_stack(depth);
    // SAFETY: the references are passed on.
    unsafe {
        match own_pools() {
            Some((cache, pools)) => allocate_plain(request, context, cache, pools),
            None => slow::allocate_in(request, context),
        }
    }
}

/// # Safety
/// As for [`fast::free`].
#[cold]
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    // SAFETY: the reference is passed on; the caller answers for the block.
    unsafe {
        match own_pools() {
            Some((_, pools)) => free_plain(address, claim, pools),
            None => slow::free(address, claim),
        }
    }
}

#[cold]
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    // SAFETY: the reference ends with the call.
    let quick = unsafe { own_pools().and_then(|(_, pools)| resize(address, claim, request, pools)) };
    quick.or_else(|| slow::try_resize(address, claim, request))
}

native_code! {
    #[inline(never)]
    unsafe fn allocate_plain(request: Request, context: Context, cache: *mut Cache, pools: *mut Pools) -> *mut u8 {
        // SAFETY: see the module's note.
        unsafe {
            match (*pools).try_allocate::<true>(Native::assume(), &mut *cache, context, request) {
                Some(address) => address as *mut u8,
                None => allocate_any(request, context, cache, pools),
            }
        }
    }

    #[inline(never)]
    unsafe fn allocate_any(request: Request, context: Context, cache: *mut Cache, pools: *mut Pools) -> *mut u8 {
        // SAFETY: see the module's note.
        match unsafe { (*pools).try_allocate::<false>(Native::assume(), &mut *cache, context, request) } {
            Some(address) => address as *mut u8,
            None => slow::allocate_in(request, context),
        }
    }

    #[inline(never)]
    unsafe fn free_plain(address: usize, claim: Claim, pools: *mut Pools) {
        // SAFETY: see the module's note.
        unsafe {
            if (*pools).try_free::<true>(Native::assume(), address, claim).is_none() {
                free_any(address, claim, pools);
            }
        }
    }

    #[inline(never)]
    unsafe fn free_any(address: usize, claim: Claim, pools: *mut Pools) {
        // SAFETY: see the module's note.
        unsafe {
            if (*pools).try_free::<false>(Native::assume(), address, claim).is_none() {
                slow::free(address, claim);
            }
        }
    }

    #[inline(never)]
    unsafe fn resize(address: usize, claim: Claim, request: Request, pools: &Pools) -> Option<Resize> {
        // SAFETY: see the module's note.
        pools.try_resize(unsafe { Native::assume() }, address, claim, request)
    }
}
