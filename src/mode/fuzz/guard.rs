//! Reads leave no mark on paint. So some inputs get their blocks against pages without access.
//!
//! The input's bytes and the seed decide which inputs, and which end of their blocks. A replay decides alike.

use super::chunk::Slot;
use crate::block::Block;
use crate::home::enclosure::{Enclosure, Side};
use crate::space::Space;
use crate::sys::guard::Guard;

/// Each costs two system calls, so an input's later blocks are only painted.
const MOST_BLOCKS: usize = 4096;

/// How the current input's blocks are guarded.
#[derive(Clone, Copy, Default)]
pub(super) struct Guarding {
    pub(super) blocks_left: usize,
    side: Side,
}

impl Guarding {
    /// For one input in `rate`, unless that is zero.
    #[inline(always)]
    pub(super) fn of_input(input: &[u8], seed: u64, rate: usize) -> Option<Self> {
        let (high, low) = hash(input, seed);
        // Far more bugs pass the end of a block than its start.
        (rate != 0 && (high * rate) >> 32 == 0).then_some(Self {
            blocks_left: MOST_BLOCKS,
            side: if low % 4 == 0 { Side::Before } else { Side::After },
        })
    }

    /// Opens the pages for a block in a free slot of a guarded chunk, and returns where the block starts.
    ///
    /// The slot has room for the block and two more pages. `align` is at most a page.
    #[inline(always)]
    pub(super) fn open(self, space: &Space, slot: &Slot, size: usize, align: usize) -> Option<usize> {
        let page = space.config.page;
        let enclosure = Enclosure::against(self.side, slot.start() + page, size, align, page);
        if !space.guards.claim_split() {
            space.guards.count_skipped();
            return None;
        }
        // SAFETY: the pages lie in the slot, and only gain access.
        if unsafe { enclosure.open() }.is_err() {
            space.guards.forget(Guard::Protection);
            space.guards.count_skipped();
            return None;
        }
        Some(enclosure.block.start)
    }
}

/// Makes a guarded block fault. Its pages keep their memory for a later input.
///
/// # Safety
/// The block came from [`Guarding::open`], and has been freed.
#[inline(always)]
pub(super) unsafe fn close(space: &Space, block: Block) {
    // SAFETY: passed on to the caller.
    match unsafe { Enclosure::bare(block, space.config.page).close() } {
        Ok(()) => space.guards.forget(Guard::Protection),
        Err(_) => space.guards.count_skipped(),
    }
}

/// Two numbers of 32 bits.
#[inline(always)]
fn hash(bytes: &[u8], seed: u64) -> (usize, usize) {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * ODD;
        (product >> 64) as u64 ^ product as u64
    };
    let (words, rest) = bytes.as_chunks();
    let mut hash = mix(mix(seed, 0), bytes.len() as u64);
    for &word in words {
        hash = mix(hash, u64::from_le_bytes(word));
    }
    hash = mix(mix(hash, rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))), 0);
    ((hash >> 32) as usize, hash as u32 as usize)
}
