//! Every heap bug that is detected, and its words.

use core::fmt;

use super::Access;
use super::{Target, Touch};
use crate::block::{Block, Claim, Kind, Lookup};
use crate::options::Settings;

/// A heap bug. Each `at` is the address of the first damaged byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Violation {
    Overflow { block: Block, at: usize },
    Underflow { block: Block, at: usize },
    WriteAfterFree { block: Block, at: usize },
    StrayWrite { at: usize },
    Refused(Access),
    Faulted(Touch),
    DoubleFree { block: Block },
    InteriorFree { block: Block, pointer: usize },
    ForeignFree { pointer: usize },
    InvalidPool { handle: usize },
    WrongSize { block: Block, claimed: usize },
    WrongAlignment { block: Block, claimed: usize },
    WrongKind { block: Block, made: Kind, claimed: Kind },
    Oversized { size: usize, limit: usize },
    Leak { block: Block, growth: usize },
    Hoard { limit: usize },
}

impl Violation {
    /// For a free of `pointer`, which is not the start of a live block.
    pub(crate) fn of_bad_pointer(pointer: usize, there: Lookup) -> Self {
        match there {
            Lookup::Freed(block) if block.start == pointer => Self::DoubleFree { block },
            Lookup::Live(block) => Self::InteriorFree { block, pointer },
            _ => Self::ForeignFree { pointer },
        }
    }

    /// For a changed byte outside a live block.
    pub(crate) fn of_damage_near(block: Block, at: usize) -> Self {
        if at < block.start { Self::Underflow { block, at } } else { Self::Overflow { block, at } }
    }

    /// Compares what a free says with how the block was `made`.
    pub(crate) fn check_claim(
        claim: Claim,
        block: Block,
        made: Kind,
        settings: &Settings,
    ) -> Result<(), Self> {
        match claim.size() {
            // A program that mixes kinds often has operators of its own, which pad their sizes.
            _ if claim.kind() != made && settings.check_kind => {
                Err(Self::WrongKind { block, made, claimed: claim.kind() })
            }
            _ if claim.kind() != made || !settings.check_size || claim.fits(block) => Ok(()),
            Some(claimed) if claimed != block.size => Err(Self::WrongSize { block, claimed }),
            _ => Err(Self::WrongAlignment { block, claimed: claim.align() }),
        }
    }

    /// The block that the bug concerns, if there is one.
    pub(crate) fn block(&self) -> Option<Block> {
        match *self {
            Self::WriteAfterFree { block, .. }
            | Self::DoubleFree { block }
            | Self::Leak { block, .. }
            | Self::InteriorFree { block, .. } => Some(block),
            Self::Refused(access) => access.block(),
            Self::Faulted(touch) => touch.block(),
            _ => self.live_block(),
        }
    }

    /// The block, if it is still the program's and its contents can be rescued.
    pub(crate) fn live_block(&self) -> Option<Block> {
        match *self {
            Self::Overflow { block, .. }
            | Self::Underflow { block, .. }
            | Self::WrongSize { block, .. }
            | Self::WrongAlignment { block, .. }
            | Self::WrongKind { block, .. } => Some(block),
            _ => None,
        }
    }

    /// Whether the bug shows only some time after the instruction that commits it.
    pub(super) fn is_found_afterwards(&self) -> bool {
        matches!(
            self,
            Self::Overflow { .. }
                | Self::Underflow { .. }
                | Self::WriteAfterFree { .. }
                | Self::StrayWrite { .. }
                | Self::Faulted(Touch { target: Target::Unknown, .. })
                | Self::Leak { .. }
                | Self::Hoard { .. }
        )
    }

    /// The byte or the pointer that is at fault, if that is more than a block's start.
    fn place(&self) -> Option<usize> {
        match *self {
            Self::Overflow { at, .. }
            | Self::Underflow { at, .. }
            | Self::WriteAfterFree { at, .. }
            | Self::StrayWrite { at }
            | Self::Refused(Access { start: at, .. })
            | Self::Faulted(Touch { at, .. })
            | Self::InteriorFree { pointer: at, .. }
            | Self::ForeignFree { pointer: at }
            | Self::InvalidPool { handle: at } => Some(at),
            _ => None,
        }
    }

    /// The start of the block, or without one the address at fault.
    pub(super) fn address(&self) -> Option<usize> {
        self.block().map(|block| block.start).or(self.place())
    }

    /// The size of the block, or of the request that was refused.
    pub(crate) fn size(&self) -> Option<usize> {
        if let Self::Oversized { size, .. } = *self { Some(size) } else { Some(self.block()?.size) }
    }

    /// From the start of the block to the byte or the pointer at fault.
    pub(crate) fn offset(&self) -> Option<isize> {
        Some(self.place()?.wrapping_sub(self.block()?.start) as isize)
    }

    /// An option that allows what was reported, or that tells more.
    pub(super) fn advice(&self) -> Option<&'static str> {
        match self {
            Self::WrongSize { .. } | Self::WrongAlignment { .. } => {
                Some("to allow this: RAVELIN_OPTIONS=check_size=off")
            }
            Self::WrongKind { .. } => Some("to allow this: RAVELIN_OPTIONS=check_kind=off"),
            Self::Oversized { .. } => {
                Some("to make such an allocation fail instead: RAVELIN_OPTIONS=report_limit=off")
            }
            Self::Faulted(Touch { target: Target::Unknown, .. }) => {
                Some("to stop at the access: RAVELIN_OPTIONS=tagging=sync")
            }
            Self::Hoard { .. } => Some("to find an input that leaks: RAVELIN_OPTIONS=fuzz_leaks=on"),
            _ => None,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut damage = |bug: &str, block: Block, when: &str, at: usize| {
            let offset = at.wrapping_sub(block.start) as isize;
            write!(out, "{bug}: {block} was written {when}\n  first changed byte: offset {offset}")
        };
        match *self {
            Self::Overflow { block, at } => damage("heap overflow", block, "past its end", at),
            Self::Underflow { block, at } => damage("heap underflow", block, "before its start", at),
            Self::WriteAfterFree { block, at } => damage("write after free", block, "after it was freed", at),
            Self::StrayWrite { at } => {
                write!(out, "stray write: heap memory at {at:#x} holds no block, but was written")
            }
            Self::Refused(access) => access.fmt(out),
            Self::Faulted(touch) => touch.fmt(out),
            Self::DoubleFree { block } => write!(out, "double free: {block} was already freed"),
            Self::InteriorFree { block, pointer } => {
                let offset = pointer.wrapping_sub(block.start) as isize;
                write!(
                    out,
                    "invalid free: {pointer:#x} points at offset {offset} of {block}, not at its start"
                )
            }
            Self::ForeignFree { pointer } => {
                write!(out, "invalid free: {pointer:#x} is not a live block of this heap")
            }
            Self::InvalidPool { handle } => write!(out, "invalid pool: {handle:#x} is not a live pool"),
            Self::WrongSize { block, claimed } => {
                write!(out, "size mismatch: {block} was released as {claimed} bytes")
            }
            Self::WrongAlignment { block, claimed } => {
                write!(out, "alignment mismatch: {block} was released as aligned to {claimed}")
            }
            Self::WrongKind { block, made, claimed } => {
                const MAKERS: [&str; 4] = ["malloc", "new", "new[]", "Rust"];
                const RELEASERS: [&str; 4] = ["free", "delete", "delete[]", "Rust"];
                let (made, claimed) = (MAKERS[made as usize], RELEASERS[claimed as usize]);
                write!(out, "kind mismatch: {block} was made by {made} and released by {claimed}")
            }
            Self::Oversized { size, limit } => {
                write!(out, "oversized allocation: {size} bytes more would pass the memory limit of {limit}")
            }
            Self::Leak { block, growth } => {
                write!(out, "memory leak: the input left {block} behind\n  live blocks gained: {growth}")
            }
            Self::Hoard { limit } => {
                write!(out, "memory leak: what all inputs left behind passes the memory limit of {limit}")
            }
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {}-byte block at {:#x}", self.size, self.start)
    }
}

/// Why an allocation gave no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    OverLimit,
    OutOfMemory,
    Violation(Violation),
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}
