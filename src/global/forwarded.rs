//! Stands in for the process's heap where Ravelin has none: the system's allocator serves, and nothing is checked.

use core::alloc::{GlobalAlloc, Layout};
use core::fmt;
use core::ptr::null_mut;
use std::alloc::System;
use std::io::Write;

use crate::block::{Claim, Context, Lookup, Request};
pub use crate::hook::{Report, set_violation_hook};
use crate::stats::Stats;

/// A pool may ask for no bytes, which the system's allocator does not allow.
fn layout_of(request: Request) -> Option<Layout> {
    Layout::from_size_align(request.size.max(1), request.align()).ok()
}

fn layout_claimed(claim: Claim) -> Option<Layout> {
    layout_of(Request::new(claim.kind(), claim.size()?, claim.align()))
}

/// Returns a new block, or null.
#[inline]
pub(crate) fn allocate(request: Request) -> *mut u8 {
    let Some(layout) = layout_of(request) else { return null_mut() };
    // SAFETY: the layout is not empty.
    unsafe { if request.is_zeroed() { System.alloc_zeroed(layout) } else { System.alloc(layout) } }
}

#[inline]
pub(crate) fn allocate_in(request: Request, _: Context) -> *mut u8 {
    allocate(request)
}

/// # Safety
/// `pointer` is a live block that `claim` describes, and nothing uses it again.
#[inline]
pub(crate) unsafe fn free(pointer: *mut u8, claim: Claim) {
    if let Some(layout) = layout_claimed(claim) {
        // SAFETY: the block was made with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// # Safety
/// As for [`free`], unless the result is null.
#[inline]
pub(crate) unsafe fn reallocate(pointer: *mut u8, claim: Claim, request: Request) -> *mut u8 {
    let (Some(old), Some(new)) = (layout_claimed(claim), layout_of(request)) else { return null_mut() };
    // SAFETY: passed on to the caller. A moved block has at least the bytes that are copied.
    unsafe {
        if old.align() == new.align() {
            return System.realloc(pointer, old, new.size());
        }
        let moved = allocate(request);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(pointer, old.size().min(new.size()));
            System.dealloc(pointer, old);
        }
        moved
    }
}

/// # Safety
/// As for [`reallocate`].
#[inline]
pub(crate) unsafe fn reallocate_with(
    pointer: *mut u8,
    claim: Claim,
    request: Request,
    _allocate: impl FnOnce(Request) -> *mut u8,
) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { reallocate(pointer, claim, request) }
}

pub(crate) fn look_up(_address: usize) -> Lookup {
    Lookup::Foreign
}

/// There is never one.
pub(crate) enum Heap {}

impl Heap {
    pub(crate) fn count(&self, _: &mut Stats) {
        match *self {}
    }
}

pub(crate) fn heap() -> Option<&'static Heap> {
    None
}
pub(crate) use heap as started;

pub(crate) fn verify_in(heap: &Heap, _operation: &str) -> usize {
    match *heap {}
}

pub(crate) fn trim() -> bool {
    false
}

pub(crate) fn write_profile(_: &mut dyn fmt::Write) -> Result<bool, fmt::Error> {
    Ok(false)
}

pub(crate) struct Stderr(std::io::Stderr);

impl Stderr {
    pub(crate) fn new() -> Self {
        Self(std::io::stderr())
    }
}

impl fmt::Write for Stderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// Keeps the options in use, so that a value out of range fails the build on every target.
#[doc(hidden)]
#[macro_export]
macro_rules! define_rust_options {
    ($options:path) => {
        const _: &$crate::Options = &$options;
    };
}
