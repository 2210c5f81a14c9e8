//! The global allocator.

use core::alloc::{GlobalAlloc, Layout};

use crate::block::{Claim, Kind, Request};
use crate::global;

/// A handle on the process's heap, for `#[global_allocator]`.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// assert_eq!(vec![7; 3], [7, 7, 7]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Ravelin;

#[inline(always)]
pub(super) fn request(size: usize, layout: Layout) -> Request {
    Request::new(Kind::Rust, size, layout.align())
}

#[inline(always)]
pub(super) fn claim(layout: Layout) -> Claim {
    Claim::sized(Kind::Rust, layout.size(), layout.align())
}

// SAFETY: blocks have the requested size and alignment, never overlap, and no call unwinds.
unsafe impl GlobalAlloc for Ravelin {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        global::allocate(request(layout.size(), layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        global::allocate(request(layout.size(), layout).zeroed())
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe { global::free(pointer, claim(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller gives the block up, unless this fails.
        unsafe { global::reallocate(pointer, claim(layout), request(new_size, layout)) }
    }
}
