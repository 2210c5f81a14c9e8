//! A read or a write that was refused before it happened, and its words.

use core::fmt;

use crate::block::{Block, Lookup};

/// Whether a call takes bytes from memory or puts them there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "public through `raw` only")]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) direction: Direction,
    pub(crate) start: usize,
    pub(crate) len: usize,
    pub(crate) there: Lookup,
}

impl Access {
    pub(crate) fn block(&self) -> Option<Block> {
        match self.there {
            Lookup::Live(block) | Lookup::Freed(block) => Some(block),
            _ => None,
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { direction, start, len, there } = *self;
        let (noun, verb, over, under) = match direction {
            Direction::Read => ("read", "read", "heap over-read", "heap under-read"),
            Direction::Write => ("write", "written", "heap overflow", "heap underflow"),
        };
        let Some(block) = self.block() else {
            return write!(
                out,
                "stray {noun}: heap memory at {start:#x} holds no block, but was about to be {verb}"
            );
        };
        let place = if there == Lookup::Freed(block) {
            write!(out, "{noun} after free")?;
            "after it was freed"
        } else if start < block.start {
            out.write_str(under)?;
            "before its start"
        } else {
            out.write_str(over)?;
            "past its end"
        };
        let offset = start.wrapping_sub(block.start) as isize;
        write!(out, ": {block} was about to be {verb} {place}\n  refused: {len} bytes from offset {offset}")
    }
}
