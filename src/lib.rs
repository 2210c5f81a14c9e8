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
#![cfg_attr(
    any(ravelin_without = "trap", ravelin_without = "typed", ravelin_without = "fuzz"),
    allow(
        dead_code,
        unused_imports,
        unused_macros,
        reason = "a mode that is left out leaves its support unused"
    )
)]

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("Ravelin supports Linux on x86-64 and little-endian aarch64, with 64-bit pointers");

#[cfg(any(test, fuzzing))]
extern crate std;

// The layers, lowest first. Each uses only those before it, which `scripts/lint` checks.
mod sys;

#[allow(missing_docs, reason = "public through `raw` only")]
mod block;
mod options;
mod stats;
mod unwind;

mod report;
mod secret;

mod config;

mod space;

#[macro_use]
mod home;

mod heap;

mod global;

mod api;

pub use api::{
    OutOfMemory, Partition, Pool, Ravelin, Subpool, fuzz_input, object_size, stats, trim, usable_size,
    verify, write_heap_profile,
};
#[doc(hidden)]
pub use api::{malloc, raw};
pub use global::{Report, set_violation_hook};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use heap::model::script::fuzz_actions;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use options::properties::fuzz_options;
pub use options::{LogFormat, Options, Profile};
pub use stats::{ClassStats, Stats};
#[cfg(fuzzing)]
pub use unwind::fuzz_tables;

#[cfg(feature = "replace-malloc")]
export_malloc!();
#[cfg(all(feature = "replace-malloc", target_env = "gnu"))]
export_malloc! {
    popen = popen(command: *const core::ffi::c_char, mode: *const core::ffi::c_char) -> *mut core::ffi::c_void;
}
