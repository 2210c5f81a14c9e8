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

use crate::space::Owner;

/// The modes that are homes, as the map names them.
impl Owner {
    pub(crate) const GUARDED: Self = Self::Other(0);
    #[cfg(not(ravelin_without = "trap"))]
    pub(crate) const TRAP: Self = Self::Other(1);
    #[cfg(not(ravelin_without = "fuzz"))]
    pub(crate) const FUZZ: Self = Self::Other(2);

    /// Whether this owner's pages fault in order to catch a bug, which then aborts like any other.
    pub(crate) fn catches_by_faults(self) -> bool {
        match self {
            Self::GUARDED => true,
            #[cfg(not(ravelin_without = "trap"))]
            Self::TRAP => true,
            _ => false,
        }
    }
}
