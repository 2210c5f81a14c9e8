//! The entrances to the process's heap. Each tries the thread's cache, and else makes one slow call.
//!
//! The functions in `native_code!` are safe to call with a cache from `fast_cache`, which a thread
//! has only if the CPU has their instructions. They take it by pointer, since the slow path borrows it anew.

#[cfg(not(ravelin_without = "typed"))]
use super::typed;
use super::{detour, local, profile, slow};
use crate::block::{Claim, Context, Request, Resize, form};
use crate::home::slab::Cache;
use crate::sys::arch::{Native, native_code};

/// Makes the call that follows when a thread has no fast cache, as under `typed` or for a heap profile.
macro_rules! without_fast_cache {
    ($function:ident $arguments:tt) => {
        if profile::samples().is_some() { sampled::$function $arguments } else { without_sampling!($function $arguments) }
    };
}

macro_rules! without_sampling {
    (try_resize $arguments:tt) => {
        detour::try_resize $arguments
    };
    ($function:ident $arguments:tt) => {
        match () {
            #[cfg(not(ravelin_without = "typed"))]
            () if typed::may_be_in_force() => typed::$function $arguments,
            () => detour::$function $arguments,
        }
    };
}

mod sampled;

/// Returns a new block, or null with `errno` set.
#[inline(always)]
pub fn allocate(request: Request) -> *mut u8 {
    // SAFETY: the cache is passed on, and is not used again once the slow path starts.
    unsafe {
        match local::fast_cache() {
            Some(cache) => allocate_cached(request, cache),
            None => without_fast_cache!(allocate(request)),
        }
    }
}

#[inline(always)]
unsafe fn allocate_cached(request: Request, cache: *mut Cache) -> *mut u8 {
    // SAFETY: see the module's note.
    unsafe {
        match request.form() {
            form::MALLOC => allocate_plain::<{ form::MALLOC }>(request, cache),
            form::CALLOC => allocate_plain::<{ form::CALLOC }>(request, cache),
            form::NEW => allocate_plain::<{ form::NEW }>(request, cache),
            form::RUST => allocate_plain::<{ form::RUST }>(request, cache),
            _ => allocate_plain::<{ form::ANY }>(request, cache),
        }
    }
}

/// Like [`allocate`], for a caller that knows the context. Only `typed` makes use of it.
#[inline(always)]
pub fn allocate_in(request: Request, context: Context) -> *mut u8 {
    if context == Context::UNKNOWN || local::has_fast_cache() {
        return allocate(request);
    }
    without_fast_cache!(allocate_in(request, context))
}

/// Frees a block, or reports why `pointer` is not one. Keeps `errno`.
///
/// # Safety
/// If `pointer` is a live block, nothing uses that block again.
#[inline(always)]
pub unsafe fn free(pointer: *mut u8, claim: Claim) {
    // SAFETY: as in `allocate`; the caller answers for the block.
    unsafe {
        match local::fast_cache() {
            Some(cache) => free_cached(pointer as usize, claim, cache),
            None => without_fast_cache!(free(pointer as usize, claim)),
        }
    }
}

#[inline(always)]
unsafe fn free_cached(address: usize, claim: Claim, cache: *mut Cache) {
    // SAFETY: see the module's note.
    unsafe {
        match claim.form() {
            form::FREE => free_plain::<{ form::FREE }>(address, claim, cache),
            _ => free_plain::<{ form::ANY }>(address, claim, cache),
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
    // SAFETY: as in `free`.
    let quick = unsafe { local::fast_cache().and_then(|cache| resize(address, claim, request, cache)) };
    let old_size = match quick.or_else(|| without_fast_cache!(try_resize(address, claim, request))) {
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

native_code! {
    #[inline(never)]
    unsafe fn allocate_plain<const FORM: u32>(request: Request, cache: *mut Cache) -> *mut u8 {
        let request = request.known_as::<FORM>();
        // SAFETY: see the module's note.
        unsafe {
            match (*cache).allocate_plain(Native::assume(), request) {
                Some(address) => address as *mut u8,
                None => allocate_any(request, cache),
            }
        }
    }

    #[inline(never)]
    unsafe fn allocate_any(request: Request, cache: *mut Cache) -> *mut u8 {
        // SAFETY: see the module's note.
        match unsafe { (*cache).allocate(Native::assume(), request) } {
            Some(address) => address as *mut u8,
            None => slow::allocate(request),
        }
    }

    #[inline(never)]
    unsafe fn free_plain<const FORM: u32>(address: usize, claim: Claim, cache: *mut Cache) {
        let claim = claim.known_as::<FORM>();
        // SAFETY: see the module's note.
        unsafe {
            if (*cache).free_plain(Native::assume(), address, claim).is_none() {
                free_any(address, claim, cache);
            }
        }
    }

    #[inline(never)]
    unsafe fn free_any(address: usize, claim: Claim, cache: *mut Cache) {
        // SAFETY: see the module's note.
        unsafe {
            if (*cache).free(Native::assume(), address, claim).is_none() {
                slow::free(address, claim);
            }
        }
    }

    #[inline(never)]
    unsafe fn resize(address: usize, claim: Claim, request: Request, cache: &Cache) -> Option<Resize> {
        // SAFETY: see the module's note.
        cache.resize(unsafe { Native::assume() }, address, claim, request)
    }
}
