//! The one atomic word that describes a slot.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::block::Kind;
use crate::config::SLOT_BITS;
use crate::sys::arch::sift::low_bits_above;
use crate::sys::sync::{AtomicU32, AtomicU64};

const STATE_BITS: u32 = 3;
const NARROW_BITS: u32 = 9;

/// Offsets are multiples of eight, so their low bits overlap the field below.
const OFFSET_ZEROES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(u8);

impl State {
    /// Never used, so no pointer to it can dangle.
    pub(crate) const BLANK: Self = Self(0);
    /// Wiped, with a free canary if its class has them.
    pub(crate) const FREED: Self = Self(1);
    /// All zero, and perhaps without memory behind it.
    pub(crate) const RELEASED: Self = Self(2);
    /// One thread is changing it. A damaged slot stays so for good.
    pub(crate) const BUSY: Self = Self(3);
    const LIVE: u8 = 4;

    #[inline(always)]
    pub(crate) const fn live(kind: Kind) -> Self {
        Self(Self::LIVE | kind as u8)
    }

    /// What made the block, if the slot holds one.
    #[inline(always)]
    pub(crate) const fn kind(self) -> Option<Kind> {
        if self.0 & Self::LIVE != 0 { Some(Kind::from_bits(self.0 as u32)) } else { None }
    }
}

/// From the low bits up: the state, the block's size, its offset, and a count of the slot's uses.
/// A free slot keeps the size and the offset of its last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    bits: u64,
    /// Stored in 32 bits. The fast path passes a constant, so this costs it nothing.
    narrow: bool,
}

impl Word {
    #[inline(always)]
    pub(crate) const fn bytes(narrow: bool) -> usize {
        if narrow { 4 } else { 8 }
    }

    #[inline(always)]
    const fn field_bits(self) -> u32 {
        if self.narrow { NARROW_BITS } else { SLOT_BITS }
    }

    #[inline(always)]
    const fn offset_shift(self) -> u32 {
        STATE_BITS + self.field_bits() - OFFSET_ZEROES
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> u64 {
        self.bits
    }

    #[inline(always)]
    pub(crate) const fn state(self) -> State {
        State(self.bits as u8 & ((1 << STATE_BITS) - 1))
    }

    #[inline(always)]
    pub(crate) const fn size(self) -> usize {
        (self.bits >> STATE_BITS) as usize & ((1 << self.field_bits()) - 1)
    }

    #[inline(always)]
    pub(crate) const fn offset(self) -> usize {
        (self.bits >> self.offset_shift()) as usize & ((1 << self.field_bits()) - (1 << OFFSET_ZEROES))
    }

    /// How many blocks the slot has held, wrapping at a power of two.
    pub(crate) const fn uses(self) -> usize {
        (self.bits >> (self.offset_shift() + self.field_bits())) as usize
    }

    /// Whether the slot holds a block of this kind at this offset, which lies in the slot.
    #[inline(always)]
    pub(crate) const fn is_live_at(self, kind: Kind, offset: usize) -> bool {
        let offsets = ((1 << self.field_bits()) - (1 << OFFSET_ZEROES)) << self.offset_shift();
        self.bits & (offsets | ((1 << STATE_BITS) - 1))
            == (offset as u64) << self.offset_shift() | State::live(kind).0 as u64
    }

    #[inline(always)]
    pub(crate) const fn with_state(self, state: State) -> Self {
        Self { bits: self.bits >> STATE_BITS << STATE_BITS | state.0 as u64, ..self }
    }

    /// The same with another count, which wraps.
    pub(crate) const fn with_uses(self, uses: usize) -> Self {
        debug_assert!(!self.narrow);
        let shift = self.offset_shift() + self.field_bits();
        Self { bits: self.bits & ((1 << shift) - 1) | (uses as u64) << shift, ..self }
    }

    /// The word for the slot's next use.
    #[inline(always)]
    pub(crate) const fn next_use(self, kind: Kind, offset: usize, size: usize) -> Self {
        let fields = (offset << self.offset_shift() | size << STATE_BITS) as u64 | State::live(kind).0 as u64;
        let bits =
            (self.bits | ((1 << (self.offset_shift() + self.field_bits())) - 1)).wrapping_add(1) | fields;
        Self { bits: if self.narrow { bits as u32 as u64 } else { bits }, ..self }
    }
}

/// Where a slot's word is kept.
#[derive(Clone, Copy)]
pub(crate) enum WordCell {
    Narrow(&'static AtomicU32),
    Wide(&'static AtomicU64),
}

impl WordCell {
    /// # Safety
    /// `address` is that of a word of this width in a sub-bag's metadata.
    #[inline(always)]
    pub(super) unsafe fn at(address: usize, narrow: bool) -> Self {
        // SAFETY: metadata is aligned and never unmapped.
        unsafe {
            if narrow { Self::Narrow(&*(address as *const _)) } else { Self::Wide(&*(address as *const _)) }
        }
    }

    #[inline(always)]
    pub(crate) fn load(self) -> Word {
        match self {
            Self::Narrow(cell) => Word { bits: cell.load(Acquire).into(), narrow: true },
            Self::Wide(cell) => Word { bits: cell.load(Acquire), narrow: false },
        }
    }

    /// For the thread that has the slot to itself.
    #[inline(always)]
    pub(crate) fn store(self, word: Word) {
        match self {
            Self::Narrow(cell) => cell.store(word.bits as u32, Release),
            Self::Wide(cell) => cell.store(word.bits, Release),
        }
    }

    /// Makes the slot busy if its word is still `seen`. Of threads that race, one succeeds.
    #[inline(always)]
    pub(crate) fn seize(self, seen: Word) -> bool {
        let busy = seen.with_state(State::BUSY).bits;
        match self {
            Self::Narrow(cell) => {
                cell.compare_exchange(seen.bits as u32, busy as u32, AcqRel, Relaxed).is_ok()
            }
            Self::Wide(cell) => cell.compare_exchange(seen.bits, busy, AcqRel, Relaxed).is_ok(),
        }
    }

    /// Of `count` words from this one on: those that are not blank, and those that are live or busy.
    ///
    /// # Safety
    /// The sub-bag has so many, and they are at most 64.
    #[inline(always)]
    pub(super) unsafe fn used_and_in_use(self, count: usize) -> [u64; 2] {
        const LIMITS: [u8; 2] = [State::BLANK.0, State::BUSY.0 - 1];
        debug_assert!(count <= 64);
        let (first, narrow) = match self {
            Self::Narrow(cell) => (core::ptr::from_ref(cell) as usize, true),
            Self::Wide(cell) => (core::ptr::from_ref(cell) as usize, false),
        };
        if narrow && count == 64 && !cfg!(loom) {
            // SAFETY: passed on to the caller.
            return unsafe { low_bits_above(first, LIMITS) };
        }
        (0..count).rev().fold([0; 2], |sets, index| {
            // SAFETY: as above.
            let state = unsafe { Self::at(first + index * Word::bytes(narrow), narrow) }.load().state();
            [0, 1].map(|which| sets[which] * 2 + u64::from(state.0 > LIMITS[which]))
        })
    }

    pub(super) fn clear(self) {
        self.store(Word { bits: 0, narrow: false });
    }
}
