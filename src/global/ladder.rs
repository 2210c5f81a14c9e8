//! The one ladder: the quick way, in the shape of code that the class needs, and else one slow call.
//!
//! Each rung is a function of its own, so that the commonest saves the fewest registers. Rungs are compiled for
//! the instructions that a `Native` vouches for.

use super::slow;
use crate::block::{Claim, Request, Resize, form};
use crate::config::Config;
use crate::home::slab::quick::{self, Attempt, Quick, shape};
use crate::space::Map;
use crate::sys::arch::{Native, native_code};

#[inline(always)]
pub(super) fn allocate(cpu: Native, way: impl Quick, request: Request) -> *mut u8 {
    // SAFETY: `cpu` vouches for the instructions.
    unsafe {
        match request.form() {
            form::MALLOC => allocate_in_shape::<{ shape::NARROW }, { form::MALLOC }>(cpu, request, way),
            form::CALLOC => allocate_in_shape::<{ shape::NARROW }, { form::CALLOC }>(cpu, request, way),
            form::NEW => allocate_in_shape::<{ shape::NARROW }, { form::NEW }>(cpu, request, way),
            form::RUST => allocate_in_shape::<{ shape::NARROW }, { form::RUST }>(cpu, request, way),
            _ => allocate_any_form(cpu, way, request),
        }
    }
}

/// The same in less code, for a request whose form the compiler cannot see.
#[inline(always)]
pub(super) fn allocate_any_form(cpu: Native, way: impl Quick, request: Request) -> *mut u8 {
    // SAFETY: `cpu` vouches for the instructions.
    unsafe { allocate_in_shape::<{ shape::NARROW }, { form::ANY }>(cpu, request, way) }
}

/// # Safety
/// As for [`super::free`].
#[inline(always)]
pub(super) unsafe fn free(cpu: Native, way: impl Quick, address: usize, claim: Claim) {
    // SAFETY: `cpu` vouches for the instructions, and the caller for the block.
    unsafe {
        match claim.form() {
            form::FREE => free_in_shape::<{ shape::NARROW }, { form::FREE }>(cpu, address, claim, way),
            _ => free_in_shape::<{ shape::NARROW }, { form::ANY }>(cpu, address, claim, way),
        }
    }
}

/// Returns nothing if `address` is no block of this heap, and the program goes on.
#[inline(always)]
pub(super) fn try_resize(
    cpu: Native,
    heap: (&'static Config, Map),
    address: usize,
    claim: Claim,
    request: Request,
) -> Option<Resize> {
    // SAFETY: `cpu` vouches for the instructions.
    unsafe { resize(cpu, address, claim, request, heap) }
        .or_else(|| slow::try_resize(address, claim, request))
}

native_code! {
    #[inline(never)]
    unsafe fn allocate_in_shape<const SHAPE: u8, const FORM: u32>(cpu: Native, request: Request, way: impl Quick) -> *mut u8 {
        let request = request.known_as::<FORM>();
        // SAFETY: `cpu` vouches for the instructions.
        unsafe {
            match (way.allocate::<SHAPE>(cpu, request), SHAPE) {
                (Attempt::Done(address), _) => address as *mut u8,
                (Attempt::OtherShape, shape::NARROW) => allocate_in_shape::<{ shape::WIDE }, { form::ANY }>(cpu, request, way),
                (Attempt::OtherShape, shape::WIDE) => allocate_in_shape::<{ shape::ANY }, { form::ANY }>(cpu, request, way),
                _ => slow::allocate(request, way.context()),
            }
        }
    }

    #[inline(never)]
    unsafe fn free_in_shape<const SHAPE: u8, const FORM: u32>(cpu: Native, address: usize, claim: Claim, way: impl Quick) {
        let claim = claim.known_as::<FORM>();
        // SAFETY: `cpu` vouches for the instructions, and the caller for the block.
        unsafe {
            match (way.free::<SHAPE>(cpu, address, claim), SHAPE) {
                (Attempt::Done(()), _) => {}
                (Attempt::OtherShape, shape::NARROW) => free_in_shape::<{ shape::WIDE }, { form::ANY }>(cpu, address, claim, way),
                (Attempt::OtherShape, shape::WIDE) => free_in_shape::<{ shape::ANY }, { form::ANY }>(cpu, address, claim, way),
                _ => slow::free(address, claim),
            }
        }
    }

    #[inline(never)]
    unsafe fn resize(cpu: Native, address: usize, claim: Claim, request: Request, heap: (&'static Config, Map)) -> Option<Resize> {
        quick::resize(cpu, heap, address, claim, request)
    }
}
