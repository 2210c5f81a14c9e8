//! The `Allocator` trait of `allocator-api2`, which `hashbrown` and that crate's own collections take.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::allocator::{Ravelin, claim, request};
use super::pool::Pool;
use crate::global;

pub(crate) type Outcome = Result<NonNull<[u8]>, AllocError>;

/// The canary follows the last requested byte, so a block never has more.
pub(crate) fn exactly(block: *mut u8, layout: Layout) -> Outcome {
    NonNull::new(core::ptr::slice_from_raw_parts_mut(block, layout.size())).ok_or(AllocError)
}

/// Protects single collections, whatever the global allocator is.
///
/// ```
/// let mut key = allocator_api2::vec::Vec::with_capacity_in(32, ravelin::Ravelin);
/// key.extend([7u8; 32]);
/// assert_eq!(ravelin::usable_size(key.as_ptr()), Some(32));
/// ```
// SAFETY: as for `GlobalAlloc`, and all handles name the same heap. Empty blocks are real ones.
unsafe impl Allocator for Ravelin {
    #[inline]
    fn allocate(&self, layout: Layout) -> Outcome {
        exactly(global::allocate(request(layout.size(), layout)), layout)
    }

    #[inline]
    fn allocate_zeroed(&self, layout: Layout) -> Outcome {
        exactly(global::allocate(request(layout.size(), layout).zeroed()), layout)
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe { self.dealloc(block.as_ptr(), layout) }
    }

    #[inline]
    unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
        // SAFETY: the caller gives the block up, unless this fails.
        exactly(unsafe { global::reallocate(block.as_ptr(), claim(old), request(new.size(), new)) }, new)
    }

    #[inline]
    unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
        // SAFETY: as in `grow`, which resizes either way.
        unsafe { self.grow(block, old, new) }
    }
}

/// Memory that a collection gives up is freed at once if it is among the pool's newest objects, and else at
/// the next reset.
///
/// ```
/// let mut pool = ravelin::Pool::new();
/// let mut squares = allocator_api2::vec::Vec::new_in(&pool);
/// squares.extend((1..=100).map(|n| n * n));
/// assert_eq!(squares[9], 100);
/// drop(squares);
/// pool.reset();
/// ```
///
/// ```compile_fail,E0502
/// let mut pool = ravelin::Pool::new();
/// let mut squares = allocator_api2::vec::Vec::new_in(&pool);
/// pool.reset();
/// squares.push(1);
/// ```
// SAFETY: blocks last until a reset, which no copy of this reference outlives.
unsafe impl Allocator for &Pool {
    #[inline]
    fn allocate(&self, layout: Layout) -> Outcome {
        exactly(self.alloc_layout(layout).map_err(|_| AllocError)?.as_ptr(), layout)
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, _: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe { self.release(block) }
    }
}
