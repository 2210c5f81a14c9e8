//! The other block that damage between two blocks may have come from.

use core::fmt;

use super::Violation;
use crate::block::{Block, Lookup};

/// The length of a canary, and of the checked bytes before a block.
const NEAR: usize = 8;

/// A live block that the first changed byte lies just before or just after, and that is not the report's own.
#[derive(Clone, Copy)]
pub(crate) struct Neighbour {
    pub(super) block: Block,
    is_above: bool,
}

impl Neighbour {
    pub(crate) fn of(violation: &Violation, look_up: impl Fn(usize) -> Lookup) -> Option<Self> {
        let (Violation::Overflow { at, .. }
        | Violation::Underflow { at, .. }
        | Violation::WriteAfterFree { at, .. }
        | Violation::StrayWrite { at }) = *violation
        else {
            return None;
        };
        [at, at + NEAR].into_iter().find_map(|address| {
            let Lookup::Live(block) = look_up(address) else { return None };
            let is_near = (block.start - NEAR..block.end() + NEAR).contains(&at);
            (is_near && violation.block() != Some(block))
                .then_some(Self { block, is_above: at < block.start })
        })
    }
}

impl fmt::Display for Neighbour {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, bug) = if self.is_above { ("before", "underflow") } else { ("after", "overflow") };
        write!(out, "that byte lies just {place} {}, so this may be that block's {bug}", self.block)
    }
}
