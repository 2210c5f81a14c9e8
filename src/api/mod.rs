//! What programs call: the Rust types and functions, and the C functions behind the libraries.

mod allocator;
#[cfg(any(feature = "allocator-api2", feature = "allocator-api2-04"))]
mod allocator_api;
#[cfg(not(ravelin_without = "malloc"))]
mod bounds;
mod harness;
mod heap_profile;
mod inspect;
#[cfg(not(ravelin_without = "malloc"))]
#[doc(hidden)]
pub mod malloc;
mod partition;
mod pool;
#[doc(hidden)]
pub mod raw;
mod serving;

pub use allocator::Ravelin;
pub use harness::{fuzz_bytes, fuzz_input};
pub use heap_profile::write_heap_profile;
pub use inspect::{object_size, stats, trim, usable_size, verify};
pub use partition::Partition;
pub use pool::{OutOfMemory, Pool, Subpool};
pub use serving::{Serving, serving};
