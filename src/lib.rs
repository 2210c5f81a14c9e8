//! A hardened memory allocator: keyed canaries, random placement and watched free memory.
//!
//! ```
//! #[global_allocator]
//! static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
//!
//! let words: Vec<String> = "nothing to initialise".split(' ').map(String::from).collect();
//! assert_eq!(ravelin::usable_size(words[0].as_ptr()), Some(7));
//! ```
//!
//! A heap bug gives a report on standard error, and then aborts the process. [`Options`] changes the
//! defences, in code or through the environment variable `RAVELIN_OPTIONS`.
#![no_std]
#![warn(missing_docs)]

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("Ravelin supports Linux on x86-64 and little-endian aarch64, with 64-bit pointers");

#[cfg(any(test, fuzzing))]
extern crate std;

#[cfg(feature = "allocator-api2")]
mod allocator_api;
mod bag;
#[allow(missing_docs, reason = "public through `raw` only")]
mod block;
mod bounds;
mod cache;
mod config;
#[macro_use]
mod fuzz;
mod global;
mod harness;
mod heap;
mod inspect;
mod large;
mod ledger;
#[doc(hidden)]
pub mod malloc;
mod options;
mod partition;
mod pool;
#[doc(hidden)]
pub mod raw;
mod report;
mod retention;
mod secret;
mod space;
mod stats;
mod sys;
mod trap;
mod typed;
mod unwind;

use core::alloc::{GlobalAlloc, Layout};

use block::{Claim, Kind, Request};
pub use global::{Report, set_violation_hook};
pub use harness::fuzz_input;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use heap::model::script::fuzz_actions;
pub use inspect::{object_size, trim, usable_size, verify};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use options::properties::fuzz_options;
pub use options::{Options, Profile};
pub use partition::Partition;
pub use pool::{OutOfMemory, Pool, Subpool};
pub use stats::{ClassStats, Stats, stats};
#[cfg(fuzzing)]
pub use unwind::fuzz_tables;

#[cfg(feature = "replace-malloc")]
export_malloc!();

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
fn request(size: usize, layout: Layout) -> Request {
    Request::new(Kind::Rust, size, layout.align())
}

#[inline(always)]
fn claim(layout: Layout) -> Claim {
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
