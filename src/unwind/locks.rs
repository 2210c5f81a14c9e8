//! Whether a walk may take the loader's lock to find a module.

use crate::sys::os::module::{self, Module};

#[derive(Clone, Copy)]
pub(super) enum Locks {
    Allowed,
    Forbidden,
}

impl Locks {
    pub(super) fn module_at(self, pc: usize) -> Option<Module> {
        match self {
            Self::Allowed => module::containing(pc),
            Self::Forbidden => module::containing_without_lock(pc),
        }
    }
}
