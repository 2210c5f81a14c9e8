//! A slot with a block: judged, checked, and then resized or vacated.

use super::warden::{Slot, Warden};
use super::word::{State, Word};
use crate::block::{Claim, Request};
use crate::secret::Canary;
use crate::sys::cpu::{self, Cpu};

/// A block that shrinks stays where it is, unless moving saves this much beyond half of the class's size.
const WORTH_A_MOVE: usize = 32;

impl<C: Cpu> Warden<C> {
    /// The slot's word, if a live block starts at `address` and all of `claim` is true of it.
    #[inline(always)]
    pub(crate) fn judge(self, slot: Slot, address: usize, claim: Claim) -> Option<Word> {
        let word = self.cell(slot).load();
        let block = slot.block(word);
        (word.state() == State::live(claim.kind()) && block.start == address && claim.fits(block))
            .then_some(word)
    }

    /// Checks a live block's canary, and the byte before the block.
    #[inline(always)]
    fn edges_are_intact(self, slot: Slot, word: Word) -> bool {
        let block = slot.block(word);
        // SAFETY: the canary lies in the slot. Before any slot lies another, or the sub-bag's lead,
        // and the last byte of either is always zero.
        unsafe {
            self.canary(slot, word).first_change(block.end()).is_none()
                && (!self.wipes() || ((block.start - 1) as *const u8).read_volatile() == 0)
        }
    }

    /// Checks everything around a live block.
    #[inline(always)]
    pub(crate) fn is_intact(self, slot: Slot, word: Word) -> bool {
        if !self.has_canary() {
            return true;
        }
        let (bytes, from, to) = (self.bytes(slot), word.offset(), word.offset() + word.size() + Canary::LEN);
        let padding_is_zero = if !self.wipes() {
            true
        } else if self.is_narrow() {
            // SAFETY: narrow slots are short.
            unsafe { self.cpu.short_is_zero_outside(slot.start, bytes.len(), from, to) }
        } else {
            self.cpu.is_zero(bytes.before(from)) && self.cpu.is_zero(bytes.from(to))
        };
        padding_is_zero && self.edges_are_intact(slot, word)
    }

    /// Frees an intact block, unless another thread got there first. The slot is then the caller's.
    #[inline(always)]
    pub(crate) fn vacate(self, slot: Slot, word: Word) -> bool {
        let (cell, bytes) = (self.cell(slot), self.bytes(slot));
        if !cell.seize(word) {
            return false;
        }
        cpu::order_stores();
        let freed = word.with_state(State::FREED);
        if self.wipes() {
            // The check for the canary also found the padding zero.
            let used = bytes.from(word.offset()).before(word.size() + Canary::LEN);
            self.wipe(slot, if self.has_canary() { used } else { bytes });
            if let Some((canary, at)) = self.free_canary(slot, freed) {
                // SAFETY: the canary lies in the slot.
                unsafe { canary.write(slot.start + at) };
            }
        }
        cell.store(freed);
        true
    }

    /// Whether a block should stay in its slot: it must fit, and not waste most of it.
    #[inline(always)]
    pub(crate) fn can_resize(self, slot: Slot, word: Word, request: Request) -> bool {
        let room = self.class.slot() - word.offset() - Canary::LEN;
        let wasteful = request.size < word.size() && request.size + WORTH_A_MOVE < self.class.capacity() / 2;
        request.size <= room && !wasteful && slot.block(word).start & (request.align() - 1) == 0
    }

    /// Resizes a block that [can](Self::can_resize) stay, unless it is damaged or another thread took it.
    ///
    /// Only the padding that the block grows into is checked, so that small steps take linear time.
    #[inline(always)]
    pub(crate) fn resize(self, slot: Slot, word: Word, request: Request) -> bool {
        let from_block = self.bytes(slot).from(word.offset());
        let (old_end, new_end) = (word.size() + Canary::LEN, request.size + Canary::LEN);
        let padding_is_zero = !self.wipes() || self.cpu.is_zero(from_block.before(new_end).from(old_end));
        let intact = !self.has_canary() || padding_is_zero && self.edges_are_intact(slot, word);
        if !intact || !self.cell(slot).seize(word) {
            return false;
        }
        cpu::order_stores();
        self.cpu.wipe(from_block.before(old_end).from(word.size().min(request.size)));
        let resized = word.next_use(request.kind(), word.offset(), request.size);
        self.publish(slot, resized, slot.block(resized).end());
        true
    }
}
