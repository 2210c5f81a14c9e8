//! The global allocator of a `cargo fuzz` target: [`Ravelin`], without the instrumented way to the arena.

use core::alloc::{GlobalAlloc, Layout};

use crate::block::{Claim, Request, Resize};
use crate::config::ClassId;
use crate::fuzz::Arena;
use crate::report::{Failure, operation};
use crate::{Ravelin, claim, global, request};

/// What [`fuzz_target!`](crate::fuzz_target) installs.
pub struct FuzzAllocator;

/// Nothing if the usual way must decide.
#[inline(always)]
fn allocate(request: Request) -> Option<*mut u8> {
    match global::started()?.fuzz?.allocate(request)? {
        Ok(address) => return Some(address as *mut u8),
        Err(Failure::Violation(violation)) => global::raise(&violation, operation::allocating(request)),
        Err(_) => {}
    }
    None
}

#[inline(always)]
fn arena_of(pointer: *mut u8) -> Option<&'static Arena> {
    let heap = global::started()?;
    heap.fuzz.filter(|_| heap.space.map.owner(pointer as usize).class() == ClassId::FUZZ)
}

#[inline(always)]
fn free(arena: &Arena, pointer: *mut u8, claim: Claim) {
    if let Err(violation) = arena.free(pointer as usize, claim) {
        global::raise(&violation, operation::freeing(claim));
    }
}

// SAFETY: each call does what `Ravelin` would. All of them pass their caller's promises on.
unsafe impl GlobalAlloc for FuzzAllocator {
    uninstrumented! {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: see above.
            allocate(request(layout.size(), layout)).unwrap_or_else(|| unsafe { Ravelin.alloc(layout) })
        }
    }

    uninstrumented! {
        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            let zeroed = request(layout.size(), layout).zeroed();
            // SAFETY: see above.
            allocate(zeroed).unwrap_or_else(|| unsafe { Ravelin.alloc_zeroed(layout) })
        }
    }

    uninstrumented! {
        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            match arena_of(pointer) {
                Some(arena) => free(arena, pointer, claim(layout)),
                // SAFETY: see above.
                None => unsafe { Ravelin.dealloc(pointer, layout) },
            }
        }
    }

    uninstrumented! {
        unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
            if let Some(arena) = arena_of(pointer)
                && let Ok(Resize::MustMove { old_size }) = Arena::try_resize(arena.space, pointer as usize, claim(layout))
                && let Some(moved) = allocate(request(new_size, layout).moving())
            {
                // SAFETY: both blocks are the caller's, and have at least this many bytes.
                unsafe { moved.copy_from_nonoverlapping(pointer, old_size.min(new_size)) };
                free(arena, pointer, claim(layout).moving());
                return moved;
            }
            // SAFETY: see above.
            unsafe { Ravelin.realloc(pointer, layout, new_size) }
        }
    }
}
