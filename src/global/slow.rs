//! The full path on the process's heap, where violations become reports.

use core::ptr::null_mut;

use super::{background, fault, heap, is_disabled, local, operators, raise, raise_as, started};
use crate::block::{Claim, Context, Request, Resize};
use crate::report::{Failure, Noticed, Violation, operation};
use crate::sys::os::{process, substitute};

#[cold]
#[inline(never)]
pub(super) fn allocate(request: Request, context: Context) -> *mut u8 {
    while let Some(heap) = heap() {
        if !heap.config.settings.enabled {
            return substitute::allocate(request.size, request.align(), request.is_zeroed());
        }
        background::start_from_allocation(heap, request.kind());
        match local::call(heap, Some(context), |caller| heap.allocate(caller, request)) {
            Ok(address) => {
                fault::watch(heap, address, false);
                return address as *mut u8;
            }
            // The damage is not this call's doing, so a program that goes on gets a block after all.
            Err(Failure::Violation(violation)) => {
                raise_as(&violation, Noticed::InHeapCheck(operation::allocating(request)));
            }
            Err(Failure::OverLimit) if heap.config.settings.report_limit => {
                let limit = heap.config.settings.memory_limit;
                raise(&Violation::Oversized { size: request.size, limit }, operation::allocating(request));
                break;
            }
            Err(Failure::OverLimit) => {
                super::limit::warn_of_refusal(&heap.config.settings, request.size);
                break;
            }
            Err(Failure::OutOfMemory) => break,
        }
    }
    process::set_errno(process::ENOMEM);
    null_mut()
}

/// # Safety
/// As for [`super::free`].
#[cold]
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    if let Some(heap) = started() {
        fault::watch(heap, address, true);
    }
    let outcome = match heap() {
        // SAFETY: passed on to the caller.
        Some(heap) if !heap.config.settings.enabled => return unsafe { substitute::free(address) },
        Some(heap) => local::call(heap, None, |caller| heap.free(caller, address, claim)),
        None => Err(Violation::ForeignFree { pointer: address }),
    };
    if let Err(violation) = outcome {
        match operators::tolerated_claim(&violation) {
            // SAFETY: the block is as it was, and still the caller's to give up.
            Some(claim) => unsafe { free(address, claim) },
            None => raise(&violation, operation::freeing(claim)),
        }
    }
}

/// Returns nothing if `address` is no block of this heap, and the program goes on.
#[cold]
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    let heap = heap();
    if is_disabled() {
        return None;
    }
    let outcome = heap.map_or(Err(Violation::ForeignFree { pointer: address }), |heap| {
        heap.try_resize(address, claim, request)
    });
    let violation = match outcome {
        Ok(resize) => return Some(resize),
        Err(violation) => violation,
    };
    match violation.live_block() {
        // The contents are rescued, and the free that follows makes the report.
        Some(block) if heap.is_some_and(|heap| !heap.config.settings.abort) => {
            Some(Resize::MustMove { old_size: block.size })
        }
        _ => {
            raise(&violation, "realloc()");
            process::set_errno(process::ENOMEM);
            None
        }
    }
}

/// The result of a `realloc` for which [`try_resize`] has returned nothing.
///
/// # Safety
/// As for [`super::reallocate`].
#[cold]
#[inline(never)]
pub(super) unsafe fn resize_foreign(address: usize, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    if is_disabled() { unsafe { substitute::reallocate(address, size) } } else { null_mut() }
}

/// # Safety
/// As for [`crate::heap::Heap::transfer`].
#[inline]
pub(super) unsafe fn transfer(from: usize, to: usize, len: usize) {
    /// No block this small is worth more than a plain copy.
    const PLAIN: usize = 32 << 10;
    // SAFETY: passed on to the caller.
    unsafe {
        match started() {
            Some(heap) if len > PLAIN => heap.transfer(from, to, len),
            _ => (to as *mut u8).copy_from_nonoverlapping(from as *const u8, len),
        }
    }
}
