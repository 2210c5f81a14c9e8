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
//! A heap bug gives a report on standard error, and then aborts the process:
//!
//! ```text
//! ravelin: heap overflow: the 12-byte block at 0x7fe400ff12d0 was written past its end
//!   first changed byte: offset 12
//! ```
//!
//! An invalid free is reported, and so is a double free until a new block starts at that address. Overflows and
//! writes after free are noticed later, at a free or a reuse.
//! Ravelin does not stop an overflow within a struct, nor most reads past a block's end.
//!
//! Keep debug builds quick with two lines in `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package.ravelin]
//! opt-level = 3
//! ```
//!
//! # Profiles
//!
//! Compile a [`Profile`] and other [`Options`] in with [`configure!`], or set `RAVELIN_OPTIONS=profile=NAME`.
//!
//! | profile | choose it for | what changes |
//! | --- | --- | --- |
//! | `default` | production | |
//! | `lean` | tight memory, many threads | less entropy, smaller caches |
//! | `strict` | exposed parsers, staging | more entropy, guards and canaries, for more time and memory |
//! | `sweep` | ending use after free | freed memory is not reused while a pointer to it remains, for short pauses |
//! | `typed` | stopping type confusion | freed memory goes back only to the code or the [`Partition`] that had it |
//! | `trap` | finding a use after free | reads and writes after free fault at the instruction |
//! | `fuzz` | [`fuzz_target!`] | each input is checked alone, and gives the same verdict when replayed |
//!
//! # In a service
//!
//! [`stats()`] and [`write_heap_profile`] show what the heap holds, [`verify`] checks all of it, and [`trim`] gives
//! memory back. [`set_violation_hook`] passes each [`Report`] to your logger. A [`Pool`] is an arena whose objects
//! are protected from each other.
//!
//! # Targets
//!
//! | target | heap |
//! | --- | --- |
//! | Linux on x86-64 and aarch64 | protected |
//! | Windows on x86-64, tested under Wine only | protected, by `default`, `lean` or `strict` |
//! | any other; Miri; sanitizers | **not protected**: the system's allocator serves, and options have no effect |
//!
//! The API is the same on all, and [`PROTECTED`] tells them apart. Under Valgrind's Memcheck, that tool's allocator
//! serves.
//!
//! # Features
//!
//! None is on by default.
//!
//! | feature | effect |
//! | --- | --- |
//! | `require-protection` | fails the build where [`PROTECTED`] would be false |
//! | `allocator-api2` | version 0.2 of that crate's `Allocator`, which `hashbrown` takes, for `Ravelin`, `Partition` and `&Pool` |
//! | `allocator-api2-04` | the same for version 0.4 |
//! | `serde` | `Serialize` for `Stats` and `Report` |
//! | `std` | function names and lines after each text report, and for a hook's frames, from the `backtrace` crate |
//! | `replace-malloc` | on Linux, also defines `malloc` and its kin. For executables only, which must name the crate: `use ravelin as _;` is enough |
//! | `pthread-tls` | a slower way to the thread's cache, which a Rust `dylib` needs. A `cdylib` does not |
//! | `static-tls` | a quicker way for a `cdylib` that is loaded at start-up. `dlopen` may then refuse it |
#![no_std]
#![warn(missing_docs)]
#![cfg_attr(
    any(
        ravelin_without = "sweep",
        ravelin_without = "trap",
        ravelin_without = "typed",
        ravelin_without = "fuzz"
    ),
    allow(
        dead_code,
        unused_imports,
        unused_macros,
        reason = "a mode that is left out leaves its support unused"
    )
)]

#[cfg(all(ravelin_forwards, feature = "require-protection"))]
compile_error!(
    "Ravelin cannot protect this build, and `require-protection` is on. It protects Linux on x86-64 and aarch64, \
     and Windows on x86-64, but not under Miri or a sanitizer"
);

// Only `serving` allocates, to see who answers.
extern crate alloc;
#[cfg(any(test, fuzzing, ravelin_forwards, feature = "std"))]
extern crate std;

// The layers, lowest first. Each uses only those before it, which `scripts/lint` checks.
#[cfg(not(ravelin_forwards))]
mod sys;

#[allow(missing_docs, reason = "public through `raw` only")]
mod block;
mod options;
mod stats;
#[cfg(not(ravelin_forwards))]
mod unwind;

mod hook;
#[cfg(not(ravelin_forwards))]
mod report;
#[cfg(not(ravelin_forwards))]
mod secret;

#[cfg(not(ravelin_forwards))]
mod config;

#[cfg(not(ravelin_forwards))]
mod space;

#[cfg(not(ravelin_forwards))]
mod home;

#[cfg(not(ravelin_forwards))]
#[macro_use]
mod mode;

#[cfg(not(ravelin_forwards))]
mod heap;

#[cfg(not(ravelin_forwards))]
mod global;
#[cfg(ravelin_forwards)]
#[path = "global/forwarded.rs"]
mod global;

mod api;

#[cfg(not(ravelin_without = "malloc"))]
#[doc(hidden)]
pub use api::malloc;
#[doc(hidden)]
pub use api::raw;
pub use api::{
    OutOfMemory, Partition, Pool, Ravelin, Serving, Subpool, fuzz_bytes, fuzz_input, object_size, serving,
    stats, trim, usable_size, verify, write_heap_profile,
};
pub use global::{Report, set_violation_hook};
#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
#[doc(hidden)]
pub use heap::model::script::fuzz_actions;
pub use hook::Frame;
#[cfg(feature = "std")]
pub use hook::Symbol;
#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
#[doc(hidden)]
pub use options::properties::fuzz_options;
pub use options::{GuardPlace, LogFormat, Options, Profile, Tagging};
pub use stats::{ClassStats, Stats};
#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
pub use unwind::fuzz_tables;

/// Whether this build has Ravelin's heap. If not, the system's allocator serves, and nothing is checked.
///
/// It is true for Linux on x86-64 and aarch64, and for Windows on x86-64, except under Miri or a sanitizer. The
/// feature `require-protection` turns false into a compile error. Whether the program *uses* the heap is for
/// [`serving`] to tell.
///
/// ```
/// if !ravelin::PROTECTED {
///     eprintln!("this build has no heap protection");
/// }
/// ```
pub const PROTECTED: bool = cfg!(not(ravelin_forwards));

#[cfg(all(feature = "replace-malloc", not(ravelin_without = "malloc")))]
export_malloc!();
#[cfg(all(feature = "replace-malloc", not(ravelin_without = "malloc"), target_env = "gnu"))]
export_malloc! {
    popen = popen(command: *const core::ffi::c_char, mode: *const core::ffi::c_char) -> *mut core::ffi::c_void;
}
