//! The part of a block's metadata that any thread may read at any time.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use crate::block::{Block, Claim, Kind, Lookup};
use crate::options::Settings;
use crate::report::Violation;

const UNUSED: u8 = 0;
const FREED: u8 = 1;
const LIVE: u8 = 4;

/// All zero bytes are a header that is unused.
#[derive(Default)]
pub(crate) struct Header {
    state: AtomicU8,
    start: AtomicUsize,
    size: AtomicUsize,
}

impl Header {
    #[inline(always)]
    pub(crate) fn block(&self) -> Block {
        Block { start: self.start.load(Relaxed), size: self.size.load(Relaxed) }
    }

    #[inline(always)]
    pub(crate) fn set_block(&self, block: Block) {
        self.start.store(block.start, Relaxed);
        self.size.store(block.size, Relaxed);
    }

    /// What made the block, if it is live.
    #[inline(always)]
    pub(crate) fn kind(&self) -> Option<Kind> {
        let state = self.state.load(Acquire);
        (state & LIVE != 0).then(|| Kind::from_bits(state.into()))
    }

    #[inline(always)]
    pub(crate) fn look_up(&self) -> Lookup {
        match self.state.load(Acquire) {
            UNUSED => Lookup::Unused,
            FREED => Lookup::Freed(self.block()),
            _ => Lookup::Live(self.block()),
        }
    }

    /// Whether `address` starts this block, and the block is live and as `claim` says.
    #[inline(always)]
    pub(crate) fn judge(&self, address: usize, claim: Claim, settings: &Settings) -> Result<(), Violation> {
        let block = self.block();
        match self.kind() {
            Some(made) if block.start == address && made == claim.kind() && claim.fits(block) => Ok(()),
            Some(made) if block.start == address => Violation::check_claim(claim, block, made, settings),
            _ => Err(Violation::of_bad_pointer(address, self.look_up())),
        }
    }

    pub(crate) fn mark_unused(&self) {
        self.state.store(UNUSED, Release);
    }

    #[inline(always)]
    pub(crate) fn mark_freed(&self) {
        self.state.store(FREED, Release);
    }

    #[inline(always)]
    pub(crate) fn mark_live(&self, kind: Kind) {
        self.state.store(LIVE | kind as u8, Release);
    }
}
