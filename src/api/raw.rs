//! What the C libraries and this crate's macros need. No part of the public API: it may change at any time.

#[cfg(ravelin_without = "fuzz")]
pub use super::Ravelin as FuzzAllocator;
#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
pub use super::harness::hide_own_counters;
#[cfg(not(ravelin_without = "fuzz"))]
pub use super::harness::{FuzzAllocator, check_traced};
pub use super::harness::{check_before_panic, require_serving};
#[cfg(not(ravelin_forwards))]
pub use super::serving::warn_unless_in_use;
#[cfg(not(ravelin_forwards))]
pub use crate::report::Direction;
#[cfg(not(ravelin_forwards))]
pub use crate::sys::os::link::ANCHOR;
#[cfg(not(ravelin_without = "malloc"))]
pub use for_c::*;

#[cfg(not(ravelin_without = "malloc"))]
mod for_c {
    pub use crate::api::bounds::{Entrance, check_access, is_plainly_allowed};
    pub use crate::api::malloc;
    pub use crate::api::pool::{Cleanup, Handle as PoolHandle, metadata};
    pub use crate::block::Context;
    pub use crate::block::{Block, Claim, Kind, Lookup, Request};
    pub use crate::global::{
        allocate, allocate_in, expect_foreign_operators, free, look_up, reallocate, reallocate_with,
        watch_forks, write_profile_file,
    };
    pub use crate::options::{Escaped, LibraryHook, Origin};
    pub use crate::sys::os::process::{abort, write_stderr};

    pub mod library {
        pub use crate::sys::os::library::*;
    }
}
