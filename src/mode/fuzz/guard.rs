//! Reads leave no mark on paint, so an input's blocks lie against pages without access.
//!
//! ```text
//! slot:  | no access | room: a power of two of pages | no access |
//! ```
//!
//! A room stays open from one block to the next, so a guard costs no system call. Making a freed block fault costs
//! two, and so only some inputs do that.

use core::fmt::Write;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::chunk::Slot;
use crate::home::enclosure::{Enclosure, Side};
use crate::report::Stderr;
use crate::space::Space;
use crate::sys::pages::align_up;

/// Each takes a page and two mappings, so an input's later blocks are only painted.
const MOST_BLOCKS: usize = 4096;

/// A few frees cost little beside the fuzzer's own work on an input, but all of them could cost many times the test.
const FEW_FREES: usize = 16;

/// Of the inputs that close a few freed blocks, one in this many closes all.
const ALL_FREES_RATE: usize = 16;

/// How one run of an input is guarded. By default it is not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guarding {
    pub(super) blocks_left: usize,
    side: Side,
    /// How many more blocks are made to fault when they are freed.
    pub(crate) closes_left: usize,
}

impl Guarding {
    /// Two runs that between them find whatever any choice of [`Self::of_input`] would.
    pub(crate) const EVERY_WAY: [Self; 2] =
        [Self::new(Side::After, usize::MAX), Self::new(Side::Before, usize::MAX)];

    #[inline(always)]
    const fn new(side: Side, closes_left: usize) -> Self {
        Self { blocks_left: MOST_BLOCKS, side, closes_left }
    }

    uninstrumented! {
        /// One input in `rate` closes freed blocks.
        pub(crate) fn of_input(input: &[u8], seed: u64, rate: usize) -> Self {
            let (high, low) = hash(input, seed);
            let is_chosen = |rate: usize| high.saturating_mul(rate) >> 32 == 0;
            let closes = if is_chosen(rate * ALL_FREES_RATE) { usize::MAX } else { FEW_FREES * usize::from(is_chosen(rate)) };
            // Far more bugs pass the end of a block than its start.
            Self::new(if low % 4 == 0 { Side::Before } else { Side::After }, closes)
        }
    }

    /// Finds a block its place in a free slot of a guarded chunk, unless the room cannot be opened.
    #[inline(always)]
    pub(super) fn place(self, space: &Space, slot: &Slot, size: usize, align: usize) -> Option<usize> {
        let (page, room) = (space.config.page, slot.room());
        debug_assert!(size <= room.len());
        if !slot.is_open.get() {
            open(space, slot)?;
        }
        let first = if self.side == Side::After { room.end - align_up(size, page) } else { room.start };
        Some(Enclosure::against(self.side, first, size, align, page).block.start)
    }
}

#[inline(always)]
fn whole_room(slot: &Slot) -> Enclosure {
    Enclosure { block: slot.header.block(), pages: slot.room() }
}

#[inline(always)]
fn open(space: &Space, slot: &Slot) -> Option<()> {
    slot.has_mappings.set(slot.has_mappings.get() || space.guards.claim_split());
    // SAFETY: the pages lie in the slot, and only gain access.
    if slot.has_mappings.get() && unsafe { whole_room(slot).open() }.is_ok() {
        slot.is_open.set(true);
        // The last block was not painted over.
        slot.header.mark_unused();
        return Some(());
    }
    note_skipped(space);
    None
}

/// Makes a slot's room fault, if the kernel lets it. The pages keep their memory for a later input.
///
/// # Safety
/// The slot holds no live block.
#[inline(always)]
pub(super) unsafe fn close(space: &Space, slot: &Slot) {
    debug_assert!(slot.is_open.get() && slot.header.kind().is_none());
    // SAFETY: passed on to the caller.
    if unsafe { whole_room(slot).close() }.is_ok() {
        slot.is_open.set(false);
    } else {
        note_skipped(space);
    }
}

uninstrumented! {
    #[cold]
    fn note_skipped(space: &Space) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        space.guards.count_skipped();
        if !HAS_WARNED.swap(true, Relaxed) {
            let _ = writeln!(
                Stderr::new(),
                "ravelin: warning: some blocks get no guard pages, so stray reads may be missed\n  \
                 if inputs keep many blocks, raise `guard_mappings`; if they leak them, `fuzz_leaks` finds that"
            );
        }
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
