//! The modes: parts beside the core, each a folder that could be deleted.

#[cfg(not(ravelin_without = "fuzz"))]
#[macro_use]
pub(crate) mod fuzz;
pub(crate) mod guarded;
#[cfg(not(ravelin_without = "trap"))]
mod scan;
#[cfg(not(ravelin_without = "trap"))]
pub(crate) mod trap;
