//! The modes: parts beside the core, each a folder that could be deleted.
//!
//! Only `heap/modes.rs` and `global/modes.rs` join them to the core.

#[cfg(not(ravelin_without = "fuzz"))]
#[macro_use]
pub(crate) mod fuzz;
pub(crate) mod guarded;
pub(crate) mod profile;
#[cfg(not(all(ravelin_without = "sweep", ravelin_without = "trap")))]
mod scan;
#[cfg(not(ravelin_without = "sweep"))]
pub(crate) mod sweep;
pub(crate) mod tagging;
#[cfg(not(ravelin_without = "trap"))]
pub(crate) mod trap;
#[cfg(not(ravelin_without = "typed"))]
pub(crate) mod typed;
