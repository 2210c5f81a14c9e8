//! The words for a load or a store that faulted on the heap.

use core::fmt;

use crate::block::Block;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Touch {
    pub(crate) at: usize,
    /// Nothing, where the system does not say.
    pub(crate) is_write: Option<bool>,
    pub(crate) target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Freed(Block),
    /// A page that faults, next to this live block.
    Beside(Block),
    /// A page that faults, between blocks.
    Guard,
}

impl Touch {
    pub(crate) fn block(&self) -> Option<Block> {
        match self.target {
            Target::Freed(block) | Target::Beside(block) => Some(block),
            Target::Guard => None,
        }
    }
}

impl fmt::Display for Touch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, verb) = match self.is_write {
            Some(true) => ("write", "written"),
            Some(false) => ("read", "read"),
            None => ("access", "accessed"),
        };
        let (bug, block, when) = match self.target {
            Target::Freed(block) => ("use after free", block, "after it was freed"),
            Target::Beside(block) if self.at < block.start => ("heap underflow", block, "before its start"),
            Target::Beside(block) => ("heap overflow", block, "past its end"),
            Target::Guard => return write!(out, "stray {noun}: the guard page at {:#x} was {verb}", self.at),
        };
        let offset = self.at.wrapping_sub(block.start) as isize;
        write!(out, "{bug}: {block} was {verb} {when}\n  {noun} at offset {offset}")
    }
}
