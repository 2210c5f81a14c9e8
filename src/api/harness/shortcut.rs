//! The global allocator of a `cargo fuzz` target: [`Ravelin`], without the instrumented way to the home.

use core::alloc::{GlobalAlloc, Layout};

use crate::api::allocator::{Ravelin, claim, request};
use crate::block::{Claim, Request, Resize};
use crate::global;
use crate::mode::fuzz::Fuzz;
use crate::report::{Failure, operation};
use crate::space::Owner;

/// What [`fuzz_target!`](crate::fuzz_target) installs.
pub struct FuzzAllocator;

/// Nothing if the usual way must decide.
#[inline(always)]
pub(super) fn allocate(request: Request, least_align: usize) -> Option<*mut u8> {
    match global::started()?.modes.fuzz?.place(request, least_align)? {
        Ok(address) => return Some(address as *mut u8),
        Err(Failure::Violation(violation)) => global::raise(&violation, operation::allocating(request)),
        Err(_) => {}
    }
    None
}

#[inline(always)]
fn home_of(pointer: *mut u8) -> Option<&'static Fuzz> {
    let heap = global::started()?;
    heap.modes.fuzz.filter(|_| heap.space.map.entry(pointer as usize).owner() == Owner::FUZZ)
}

/// # Safety
/// If `pointer` is a live block, nothing uses that block again.
#[inline(always)]
pub(super) unsafe fn free(fuzz: &Fuzz, pointer: *mut u8, claim: Claim) {
    if let Err(violation) = fuzz.release(pointer as usize, claim) {
        global::raise(&violation, operation::freeing(claim));
    }
}

// SAFETY: each call does what `Ravelin` would. All of them pass their caller's promises on.
unsafe impl GlobalAlloc for FuzzAllocator {
    uninstrumented! {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: see above.
            allocate(request(layout.size(), layout), layout.align()).unwrap_or_else(|| unsafe { Ravelin.alloc(layout) })
        }
    }

    uninstrumented! {
        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            let zeroed = request(layout.size(), layout).zeroed();
            // SAFETY: see above.
            allocate(zeroed, layout.align()).unwrap_or_else(|| unsafe { Ravelin.alloc_zeroed(layout) })
        }
    }

    uninstrumented! {
        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            match home_of(pointer) {
                // SAFETY: see above.
                Some(fuzz) => unsafe { free(fuzz, pointer, claim(layout)) },
                // SAFETY: see above.
                None => unsafe { Ravelin.dealloc(pointer, layout) },
            }
        }
    }

    uninstrumented! {
        unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
            if let Some(fuzz) = home_of(pointer)
                && let Ok(Resize::MustMove { old_size }) = fuzz.must_move(pointer as usize, claim(layout))
                && let Some(moved) = allocate(request(new_size, layout).moving(), layout.align())
            {
                debug_assert!(moved != pointer);
                // SAFETY: both blocks are the caller's, and have at least this many bytes.
                unsafe { moved.copy_from_nonoverlapping(pointer, old_size.min(new_size)) };
                // SAFETY: see above.
                unsafe { free(fuzz, pointer, claim(layout).moving()) };
                return moved;
            }
            // SAFETY: see above.
            unsafe { Ravelin.realloc(pointer, layout, new_size) }
        }
    }
}
