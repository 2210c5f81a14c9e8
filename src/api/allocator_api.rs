//! The `Allocator` trait of `allocator-api2`, which `hashbrown` and that crate's own collections take.
//!
//! An empty block is a dangling pointer, as with the standard allocator. The collections count on that: they free
//! empty blocks that they never allocated, and forget those that they did.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use super::allocator::{Ravelin, claim, request};
use super::{Partition, Pool};
use crate::block::Request;
use crate::global;

type Outcome<E> = Result<NonNull<[u8]>, E>;

/// What the versions of the trait need of an allocator. No layout here is empty, and null means failure.
trait Source {
    fn make(&self, layout: Layout, is_zeroed: bool) -> *mut u8;

    /// # Safety
    /// The block is live, has this layout, and is not used again.
    unsafe fn end(&self, block: NonNull<u8>, layout: Layout);

    /// # Safety
    /// As for [`Self::end`], unless this fails.
    unsafe fn change(&self, block: NonNull<u8>, old: Layout, new: Layout) -> *mut u8;
}

#[inline(always)]
fn request_for(layout: Layout, is_zeroed: bool) -> Request {
    if is_zeroed { request(layout.size(), layout).zeroed() } else { request(layout.size(), layout) }
}

impl Source for Ravelin {
    #[inline]
    fn make(&self, layout: Layout, is_zeroed: bool) -> *mut u8 {
        global::allocate(request_for(layout, is_zeroed))
    }

    #[inline]
    unsafe fn end(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { self.dealloc(block.as_ptr(), layout) }
    }

    #[inline]
    unsafe fn change(&self, block: NonNull<u8>, old: Layout, new: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { global::reallocate(block.as_ptr(), claim(old), request_for(new, false)) }
    }
}

impl Source for Partition {
    #[inline]
    fn make(&self, layout: Layout, is_zeroed: bool) -> *mut u8 {
        self.serve(request_for(layout, is_zeroed))
    }

    #[inline]
    unsafe fn end(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { self.dealloc(block.as_ptr(), layout) }
    }

    #[inline]
    unsafe fn change(&self, block: NonNull<u8>, old: Layout, new: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { self.resize(block.as_ptr(), old, request_for(new, false)) }
    }
}

impl Source for &Pool {
    #[inline]
    fn make(&self, layout: Layout, is_zeroed: bool) -> *mut u8 {
        let Ok(block) = self.alloc_layout(layout) else { return ptr::null_mut() };
        if is_zeroed {
            // SAFETY: the block is new, and has this size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block.as_ptr()
    }

    #[inline]
    unsafe fn end(&self, block: NonNull<u8>, _: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { self.release(block) }
    }

    #[inline]
    unsafe fn change(&self, block: NonNull<u8>, old: Layout, new: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { relocate(self, block, old, new) }.map_or(ptr::null_mut(), |moved| moved.as_ptr().cast())
    }
}

/// The canary follows the last requested byte, so a block never has more.
#[inline]
fn exactly(block: *mut u8, layout: Layout) -> Option<NonNull<[u8]>> {
    NonNull::new(ptr::slice_from_raw_parts_mut(block, layout.size()))
}

#[inline]
fn allocate(source: &impl Source, layout: Layout, is_zeroed: bool) -> Option<NonNull<[u8]>> {
    let dangling = ptr::without_provenance_mut(layout.align());
    exactly(if layout.size() == 0 { dangling } else { source.make(layout, is_zeroed) }, layout)
}

/// # Safety
/// As for [`Source::end`].
#[inline]
unsafe fn deallocate(source: &impl Source, block: NonNull<u8>, layout: Layout) {
    if layout.size() != 0 {
        // SAFETY: passed on to the caller.
        unsafe { source.end(block, layout) }
    }
}

/// # Safety
/// As for [`Source::change`].
#[inline]
unsafe fn resize(
    source: &impl Source,
    block: NonNull<u8>,
    old: Layout,
    new: Layout,
) -> Option<NonNull<[u8]>> {
    // SAFETY: passed on to the caller.
    unsafe {
        if old.size() == 0 || new.size() == 0 || old.align() != new.align() {
            relocate(source, block, old, new)
        } else {
            exactly(source.change(block, old, new), new)
        }
    }
}

/// # Safety
/// As for [`Source::change`].
unsafe fn relocate(
    source: &impl Source,
    block: NonNull<u8>,
    old: Layout,
    new: Layout,
) -> Option<NonNull<[u8]>> {
    debug_assert!(block.addr().get().is_multiple_of(old.align()));
    let moved = allocate(source, new, false)?;
    // SAFETY: both blocks are the caller's, and have at least this many bytes.
    unsafe {
        block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size()));
        deallocate(source, block, old);
    }
    Some(moved)
}

macro_rules! implement {
    ($feature:literal, $api:ident) => {
        implement! {
            /// Protects single collections, whatever the global allocator is.
            ///
            /// ```
            #[doc = concat!("# use ", stringify!($api), " as allocator_api2;")]
            /// let mut key = allocator_api2::vec::Vec::with_capacity_in(32, ravelin::Ravelin);
            /// key.extend([7u8; 32]);
            /// assert_eq!(ravelin::usable_size(key.as_ptr()), Some(32));
            /// ```
            $feature, $api for Ravelin
        }
        implement! {
            /// Keeps the blocks of single collections apart, whatever the global allocator is.
            ///
            /// ```
            #[doc = concat!("# use ", stringify!($api), " as allocator_api2;")]
            /// struct Session(u64);
            ///
            /// let session = allocator_api2::boxed::Box::new_in(Session(7), ravelin::Partition::of::<Session>());
            /// assert_eq!(session.0, 7);
            /// ```
            $feature, $api for Partition
        }
        implement! {
            /// Memory that a collection gives up is freed at once if it is among the pool's newest objects, and
            /// else at the next reset.
            ///
            /// ```
            #[doc = concat!("# use ", stringify!($api), " as allocator_api2;")]
            /// let mut pool = ravelin::Pool::new();
            /// let mut squares = allocator_api2::vec::Vec::new_in(&pool);
            /// squares.extend((1..=100).map(|n| n * n));
            /// assert_eq!(squares[9], 100);
            /// drop(squares);
            /// pool.reset();
            /// ```
            ///
            /// ```compile_fail,E0502
            #[doc = concat!("# use ", stringify!($api), " as allocator_api2;")]
            /// let mut pool = ravelin::Pool::new();
            /// let mut squares = allocator_api2::vec::Vec::new_in(&pool);
            /// pool.reset();
            /// squares.push(1);
            /// ```
            $feature, $api for &Pool
        }
    };
    ($(#[$doc:meta])+ $feature:literal, $api:ident for $type:ty) => {
        #[cfg(feature = $feature)]
        #[doc = concat!("Needs the feature `", $feature, "`.\n")]
        $(#[$doc])+
        // SAFETY: blocks fit their layouts and never overlap. Every copy of a handle names the same heap, and no
        // copy of a reference to a pool outlives a reset.
        unsafe impl $api::alloc::Allocator for $type {
            #[inline]
            fn allocate(&self, layout: Layout) -> Outcome<$api::alloc::AllocError> {
                allocate(self, layout, false).ok_or($api::alloc::AllocError)
            }

            #[inline]
            fn allocate_zeroed(&self, layout: Layout) -> Outcome<$api::alloc::AllocError> {
                allocate(self, layout, true).ok_or($api::alloc::AllocError)
            }

            #[inline]
            unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller gives the block up.
                unsafe { deallocate(self, block, layout) }
            }

            #[inline]
            unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout)
            -> Outcome<$api::alloc::AllocError> {
                // SAFETY: the caller gives the block up, unless this fails.
                unsafe { resize(self, block, old, new) }.ok_or($api::alloc::AllocError)
            }

            #[inline]
            unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout)
            -> Outcome<$api::alloc::AllocError> {
                // SAFETY: as in `grow`.
                unsafe { resize(self, block, old, new) }.ok_or($api::alloc::AllocError)
            }
        }
    };
}

implement!("allocator-api2", allocator_api2);
implement!("allocator-api2-04", allocator_api2_04);
