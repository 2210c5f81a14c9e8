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
    /// Memory whose tag is not the pointer's. The pointer's own block is gone, or far away.
    Another,
    /// A pointer had the wrong tag, and the CPU has not said which.
    Unknown,
}

impl Touch {
    pub(crate) fn block(&self) -> Option<Block> {
        match self.target {
            Target::Freed(block) | Target::Beside(block) => Some(block),
            Target::Guard | Target::Another | Target::Unknown => None,
        }
    }
}

impl fmt::Display for Touch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, verb) = match self.is_write {
            Some(true) => ("write", "written"),
            Some(false) => ("read", "read"),
            None => ("use", "used"),
        };
        let (bug, block, when) = match (self.target, self.is_write == Some(false)) {
            (Target::Guard, _) => {
                return write!(out, "stray {noun}: the guard page at {:#x} was {verb}", self.at);
            }
            (Target::Another, _) => {
                return write!(
                    out,
                    "stray {noun}: {:#x} was {verb} through a pointer to another block, which may have been freed",
                    self.at
                );
            }
            (Target::Unknown, _) => {
                return out.write_str(
                    "stray use: a little earlier, a pointer was used outside its block or after its free",
                );
            }
            (Target::Freed(block), _) => ([noun, " after free"], block, "after it was freed"),
            (Target::Beside(block), is_read) if self.at < block.start => {
                (["heap under", if is_read { "-read" } else { "flow" }], block, "before its start")
            }
            (Target::Beside(block), is_read) => {
                (["heap over", if is_read { "-read" } else { "flow" }], block, "past its end")
            }
        };
        let offset = self.at.wrapping_sub(block.start) as isize;
        write!(out, "{}{}: {block} was {verb} {when}\n  {noun} at offset {offset}", bug[0], bug[1])
    }
}
