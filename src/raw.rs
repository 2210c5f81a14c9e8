//! What the C libraries and this crate's macros need. No part of the public API: it may change at any time.

pub use crate::block::{Block, Claim, Kind, Request, Sighting};
pub use crate::bounds::permits;
pub use crate::global::{allocate, allocate_in, free, reallocate, reallocate_with, sight};
pub use crate::harness::FuzzAllocator;
pub use crate::malloc;
pub use crate::pool::{Cleanup, Handle as PoolHandle, metadata};
pub use crate::report::Direction;
pub use crate::sys::link::ANCHOR;
pub use crate::sys::process::{abort, write_stderr};
pub use crate::typed::Context;
