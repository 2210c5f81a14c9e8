//! The entrances for a thread that must enter its cache's lease first, or choose a bucket.
//!
//! The functions in `native_code!` are safe to call with what `Visit::native_cache` gives.

use super::local::Visit;
use super::{slow, started};
use crate::block::{Claim, Context, Kind, Request, Resize};
use crate::home::slab::{Cache, Slab};
use crate::sys::arch::frame::Frame;
use crate::sys::arch::{Native, native_code};
use crate::unwind;

/// The return addresses that make a call site. The first may be Ravelin's own, and in Rust the next is `alloc`'s.
const C_SITE_DEPTH: usize = 2;
const RUST_SITE_DEPTH: usize = 3;

#[inline(never)]
pub(super) fn allocate(request: Request) -> *mut u8 {
    allocate_above(Frame::here(), request)
}

/// Allocates for the call site above a frame.
#[inline(always)]
pub(super) fn allocate_above(frame: Frame, request: Request) -> *mut u8 {
    allocate_for(|| call_site(frame, request), request, Context::UNKNOWN)
}

/// Allocates in a context that the caller knows.
#[inline(never)]
pub(super) fn allocate_in(request: Request, context: Context) -> *mut u8 {
    allocate_for(|| context.0, request, context)
}

#[inline(always)]
fn allocate_for(site: impl FnOnce() -> u64, mut request: Request, context: Context) -> *mut u8 {
    if let Some(heap) = started().filter(|heap| heap.config.settings.buckets > 1) {
        request = request.in_bucket(heap.config.bucket_of(site()));
    }
    // SAFETY: see the module's note. The visit ends with this statement.
    let quick = unsafe { Visit::begin().native_cache().and_then(|cache| allocate_in_cache(request, cache)) };
    quick.map_or_else(|| slow::allocate_in(request, context), |address| address as *mut u8)
}

#[inline(always)]
fn call_site(frame: Frame, request: Request) -> u64 {
    if request.kind() != Kind::Rust {
        return unwind::fingerprint_without_lock(frame, C_SITE_DEPTH);
    }
    // An attacker chooses the length of a buffer, so only sizes that a struct could have tell sites apart.
    let size = if request.size.is_multiple_of(size_of::<usize>()) { request.size } else { 0 };
    unwind::fingerprint_without_lock(frame, RUST_SITE_DEPTH) ^ size as u64
}

/// # Safety
/// As for [`super::free`].
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    // SAFETY: see the module's note; the caller answers for the block. The visit ends with its statement.
    unsafe {
        let quick = Visit::begin().native_cache().and_then(|cache| free_to_cache(address, claim, cache));
        if quick.is_none() {
            slow::free(address, claim);
        }
    }
}

/// A block that stays in its slot needs no cache, under any profile.
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    let quick = started().and_then(|heap| {
        let cpu = heap.config.cpu.native()?;
        // SAFETY: `cpu` vouches for the instructions.
        unsafe { resize(address, claim, request, &heap.slab, cpu) }
    });
    quick.or_else(|| slow::try_resize(address, claim, request))
}

native_code! {
    #[inline(never)]
    unsafe fn allocate_in_cache(request: Request, cache: &mut Cache) -> Option<usize> {
        // SAFETY: see the module's note.
        let cpu = unsafe { Native::assume() };
        // A closure would not be compiled for these instructions.
        if let Some(address) = cache.allocate_plain(cpu, request) {
            return Some(address);
        }
        if let Some(address) = cache.allocate(cpu, request) {
            return Some(address);
        }
        started()?.slab.caches.try_allocate_shared(cpu, cache, request)
    }

    #[inline(never)]
    unsafe fn free_to_cache(address: usize, claim: Claim, cache: &mut Cache) -> Option<()> {
        // SAFETY: see the module's note.
        let cpu = unsafe { Native::assume() };
        if cache.free_plain(cpu, address, claim).is_some() || cache.free(cpu, address, claim).is_some() {
            return Some(());
        }
        started()?.slab.caches.try_free_shared(cpu, cache, address, claim)
    }

    #[inline(never)]
    unsafe fn resize(address: usize, claim: Claim, request: Request, slab: &Slab, cpu: Native) -> Option<Resize> {
        slab.quick_resize(cpu, address, claim, request)
    }
}
