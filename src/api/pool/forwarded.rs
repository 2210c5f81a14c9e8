//! The pool where the system's allocator serves: the same order of events, and no protection.
//!
//! # Safety
//! For each unsafe method: the pool is live. Clearing or destroying it ends its objects and descendants.

use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::vec::Vec;

use crate::block::{Claim, Kind, Request};
use crate::global;

/// An early release looks this far back, which keeps its cost constant.
const RECENT_OBJECTS: usize = 64;

const LISTS: Request = Request::new(Kind::Rust, size_of::<Mutex<Lists>>(), align_of::<Mutex<Lists>>());

/// A function to call when the pool is cleared, and its argument.
pub(super) struct Cleanup(pub(super) unsafe extern "C" fn(*mut c_void), pub(super) *mut c_void);

#[derive(Default)]
struct Lists {
    objects: Vec<(NonNull<u8>, Request)>,
    cleanups: Vec<Cleanup>,
    parent: Option<Handle>,
    children: Vec<Handle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(NonNull<Mutex<Lists>>);

// SAFETY: the lists are behind a lock, and a pool takes only cleanups that may move to another thread.
unsafe impl Send for Handle {}

impl Handle {
    pub(super) fn create() -> Option<Self> {
        let place = NonNull::new(global::allocate(LISTS))?.cast::<Mutex<Lists>>();
        // SAFETY: the block is new, and fits.
        unsafe { place.write(Mutex::default()) };
        Some(Self(place))
    }

    unsafe fn lists<'a>(self) -> MutexGuard<'a, Lists> {
        // SAFETY: the pool is live.
        unsafe { self.0.as_ref() }.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) unsafe fn create_child(self) -> Option<Self> {
        // SAFETY: both pools are live.
        unsafe {
            let children = &mut self.lists().children;
            children.try_reserve(1).ok()?;
            let child = Self::create()?;
            child.lists().parent = Some(self);
            children.push(child);
            Some(child)
        }
    }

    pub(super) unsafe fn allocate(self, request: Request) -> *mut u8 {
        // SAFETY: the pool is live.
        let objects = &mut unsafe { self.lists() }.objects;
        let block = if objects.try_reserve(1).is_ok() { global::allocate(request) } else { null_mut() };
        objects.extend(NonNull::new(block).map(|block| (block, request)));
        block
    }

    /// Frees an object now if it is among the newest. Else it waits for the pool to be cleared.
    pub(super) unsafe fn release(self, block: NonNull<u8>) {
        // SAFETY: the pool is live, and the caller gives the object up.
        unsafe {
            let objects = &mut self.lists().objects;
            if let Some(age) = objects.iter().rev().take(RECENT_OBJECTS).position(|object| object.0 == block)
            {
                free(objects.remove(objects.len() - 1 - age));
            }
        }
    }

    pub(super) unsafe fn add_cleanup(self, cleanup: Cleanup) -> Option<()> {
        // SAFETY: the pool is live.
        let cleanups = &mut unsafe { self.lists() }.cleanups;
        cleanups.try_reserve(1).ok().map(|()| cleanups.push(cleanup))
    }

    /// Destroys the children, runs the cleanups and frees the objects, each from the newest on.
    pub(super) unsafe fn clear(self) {
        let mut current = self;
        loop {
            // SAFETY: passed on to the caller, and to whoever added the cleanup.
            unsafe {
                let mut lists = current.lists();
                if let Some(&child) = lists.children.last() {
                    current = child;
                } else if let Some(Cleanup(function, argument)) = lists.cleanups.pop() {
                    drop(lists);
                    function(argument);
                } else if let Some(object) = lists.objects.pop() {
                    free(object);
                } else if let Some(parent) = lists.parent.filter(|_| current != self) {
                    drop(lists);
                    core::mem::replace(&mut current, parent).discard();
                } else {
                    return;
                }
            }
        }
    }

    pub(super) unsafe fn destroy(self) {
        // SAFETY: passed on to the caller.
        unsafe {
            self.clear();
            self.discard();
        }
    }

    /// Ends an empty pool.
    unsafe fn discard(self) {
        // SAFETY: a parent outlives its children, and nothing else names these lists.
        unsafe {
            debug_assert!(self.lists().children.is_empty());
            let parent = self.lists().parent;
            if let Some(parent) = parent {
                parent.lists().children.retain(|&child| child != self);
            }
            self.0.drop_in_place();
            free((self.0.cast(), LISTS));
        }
    }
}

unsafe fn free((block, request): (NonNull<u8>, Request)) {
    // SAFETY: the caller gives the block up.
    unsafe { global::free(block.as_ptr(), Claim::sized(request.kind(), request.size, request.align())) }
}
