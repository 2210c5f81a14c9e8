//! The eight bytes before a block, which an index of minus one writes.
//!
//! They are the block's own padding, unless it starts its slot. Then they end the slot before, and may hold that
//! slot's canary. Reserving them would cost each block eight bytes, so the check works out what should be there.

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::slot::{Slot, SlotOps};
use super::word::{State, Word};
use crate::secret::Canary;
use crate::sys::arch::Cpu;
use crate::sys::arch::load::load_word;

pub(super) const FRONT: usize = 8;

impl<C: Cpu> SlotOps<C> {
    /// Before the first slot lie the sub-bag's lead and a blank word.
    #[inline(always)]
    fn slot_before(self, slot: Slot) -> Slot {
        Slot { start: slot.start - self.slot_size.slot(), word: slot.word - Word::bytes(self.is_narrow()) }
    }

    /// What the bytes before a block at `offset` in its slot should be, given the slot `before` and its `word`.
    #[inline(always)]
    fn expected_front(self, offset: usize, before: Slot, word: Word) -> u64 {
        let tail = self.slot_size.slot() - FRONT;
        let at = word.offset() + word.size();
        let is_there = (offset == 0) & word.state().kind().is_some() & (at + Canary::LEN > tail);
        // Narrow slots have few offsets, so a branch on this would often be mispredicted.
        if self.is_narrow() && !self.has_free_canary() || is_there {
            return self.canary(before, word).bytes_from(tail.wrapping_sub(at)) * u64::from(is_there);
        }
        match if offset == 0 { self.free_canary(before, word) } else { None } {
            Some((canary, at)) if at + Canary::LEN > tail => canary.bytes_from(tail - at),
            _ => 0,
        }
    }

    /// Checks the bytes before the live block at `offset`. A neighbour that changes meanwhile may make this fail.
    #[inline(always)]
    pub(super) fn front_is_intact(self, slot: Slot, offset: usize) -> bool {
        // Few blocks start a wide slot.
        if !self.is_narrow() && offset != 0 {
            // SAFETY: the bytes lie in the slot.
            return unsafe { load_word(slot.start + offset - FRONT) } == 0;
        }
        self.front_changes(slot, offset, self.cell(self.slot_before(slot)).load()) == 0
    }

    /// The bits that differ, if the slot before has this `word`. One that is busy is being checked by its own call.
    #[inline(always)]
    fn front_changes(self, slot: Slot, offset: usize, word: Word) -> u64 {
        let before = self.slot_before(slot);
        // SAFETY: the bytes lie in the slot, in the one before it, or in the sub-bag's lead.
        let found = unsafe { load_word(slot.start + offset - FRONT) } as u64;
        let is_known = (offset != 0) | (word.state() != State::BUSY);
        (found ^ self.expected_front(offset, before, word)) * u64::from(is_known)
    }

    /// The address of the first of those bytes that is changed for certain.
    pub(super) fn damage_in_front(self, slot: Slot, offset: usize) -> Option<usize> {
        let neighbour = self.cell(self.slot_before(slot));
        let settled_changes = || {
            let word = neighbour.load();
            let changes = self.front_changes(slot, offset, word);
            fence(Acquire);
            Some(changes).filter(|&changes| changes != 0 && (offset != 0 || neighbour.load() == word))
        };
        // Twice, since a narrow word's count of uses can wrap.
        let changes = settled_changes().and_then(|_| settled_changes())?;
        Some(slot.start + offset - FRONT + changes.trailing_zeros() as usize / 8)
    }

    /// Undoes an underflow of the block that starts `slot`, so that its neighbour is not blamed next.
    pub(super) fn repair_front(self, slot: Slot) {
        if self.damage_in_front(slot, 0).is_some() {
            let before = self.slot_before(slot);
            let expected = self.expected_front(0, before, self.cell(before).load());
            // SAFETY: as in `front_changes`. No block ever has the last bytes of a slot.
            unsafe { ((slot.start - FRONT) as *mut u64).write_volatile(expected) };
        }
    }
}
