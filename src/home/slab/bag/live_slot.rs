//! A slot with a block: judged, checked, and then resized or vacated.

use super::Vacated;
use super::slot::{SPARSE, Slot, SlotOps};
use super::word::{State, Word};
use crate::block::{Block, Claim, Request, Resize};
use crate::secret::Canary;
use crate::space::Entry;
use crate::sys::arch::{self, Cpu};

/// A block that shrinks stays where it is, unless moving saves this much beyond half of the class's size.
const WORTH_A_MOVE: usize = 32;

/// A live block, as its slot's word described it at one moment.
#[derive(Clone, Copy)]
pub(crate) struct LiveSlot {
    slot: Slot,
    pub(super) word: Word,
    pub(super) block: Block,
}

impl LiveSlot {
    pub(super) fn of(slot: Slot, word: Word) -> Self {
        Self { slot, word, block: slot.block(word) }
    }

    #[inline(always)]
    fn offset(self) -> usize {
        self.block.start - self.slot.start
    }
}

impl<C: Cpu> SlotOps<C> {
    /// The live block that starts at `address`, if there is one and all of `claim` is true of it.
    ///
    /// # Safety
    /// As for [`Self::locate`].
    #[inline(always)]
    pub(crate) unsafe fn judge(self, entry: Entry, address: usize, claim: Claim) -> Option<LiveSlot> {
        // SAFETY: passed on to the caller.
        let slot = unsafe { self.locate(entry, address) }?;
        let word = self.cell(slot).load();
        let block = Block { start: address, size: word.size() };
        (word.is_live_at(claim.kind(), address - slot.start) && claim.fits(block)).then_some(LiveSlot {
            slot,
            word,
            block,
        })
    }

    /// Judges, checks and frees the block at `address`, unless anything is amiss.
    ///
    /// # Safety
    /// As for [`Self::locate`].
    #[inline(always)]
    pub(crate) unsafe fn try_free(self, entry: Entry, address: usize, claim: Claim) -> Option<Vacated> {
        // SAFETY: passed on to the caller.
        let live = unsafe { self.judge(entry, address, claim) }?;
        if self.is_intact(live) { self.vacate(live) } else { None }
    }

    /// Checks a live block's canary, and the bytes before the block.
    #[inline(always)]
    fn edges_are_intact(self, live: LiveSlot) -> bool {
        // SAFETY: the canary lies in the slot.
        unsafe { self.canary(live.slot, live.word).first_change(live.block.end()) }.is_none()
            && (!self.wipes() || self.front_is_intact(live.slot, live.offset()))
    }

    /// Checks everything around a live block.
    #[inline(always)]
    pub(super) fn is_intact(self, live: LiveSlot) -> bool {
        if !self.has_canary() {
            return true;
        }
        let (bytes, from) = (self.bytes(live.slot), live.offset());
        let to = from + live.block.size + Canary::LEN;
        let padding_is_zero = if !self.wipes() {
            true
        } else if self.is_narrow() {
            // SAFETY: narrow slots are short.
            unsafe { self.cpu.short_is_zero_outside(bytes.start(), bytes.len(), from, to) }
        } else {
            self.cpu.is_zero(bytes.before(from)) && self.cpu.is_zero(bytes.from(to))
        };
        padding_is_zero && self.edges_are_intact(live)
    }

    /// Frees an intact block, unless another thread got there first.
    #[inline(always)]
    pub(super) fn vacate(self, LiveSlot { slot, word, .. }: LiveSlot) -> Option<Vacated> {
        let (cell, bytes) = (self.cell(slot), self.bytes(slot));
        cell.seize(word).then_some(())?;
        arch::order_stores();
        let mut freed = word.with_state(State::FREED);
        if self.wipes() {
            // The check for the canary also found the padding zero.
            let used = bytes.from(word.offset()).before(word.size() + Canary::LEN);
            let part = if self.has_canary() { used } else { bytes };
            if self.is_narrow() || part.len() < SPARSE {
                self.wipe(slot, part);
            } else {
                freed = self.wipe_sparse(slot, freed, part);
            }
            if let Some((canary, at)) = self.free_canary(slot, freed) {
                // SAFETY: the canary lies in the slot.
                unsafe { canary.write(slot.start + at) };
            }
        }
        cell.store(freed);
        // SAFETY: of all who free this block, only this thread has won the exchange.
        Some(unsafe { Vacated::assume(slot) })
    }

    /// Whether a block should stay in its slot: it must fit, and not waste most of it. Empty blocks lie apart.
    #[inline(always)]
    fn can_stay(self, live: LiveSlot, request: Request) -> bool {
        let (room, block) = (self.slot_size.slot() - live.offset() - Canary::LEN, live.block);
        let wasteful = request.size < block.size && request.size + WORTH_A_MOVE < self.class.capacity() / 2;
        let is_closed = request.size == 0 || !self.is_plain() && self.class.is_closed();
        request.size <= room && !wasteful && !is_closed && block.start & (request.align() - 1) == 0
    }

    /// Resizes a block or says that it must move, unless it is damaged or another thread took it.
    #[inline(always)]
    pub(crate) fn resize(self, live: LiveSlot, request: Request) -> Option<Resize> {
        let LiveSlot { slot, word, block } = live;
        if !self.can_stay(live, request) {
            return Some(Resize::MustMove { old_size: block.size });
        }
        let from_block = self.bytes(slot).from(live.offset());
        let (old_end, new_end) = (block.size + Canary::LEN, request.size + Canary::LEN);
        let intact = if self.is_narrow() || !self.has_canary() {
            self.is_intact(live)
        } else {
            // Only the padding that the block grows into is checked, so that small steps take linear time.
            (!self.wipes() || self.cpu.is_zero(from_block.before(new_end).from(old_end)))
                && self.edges_are_intact(live)
        };
        if !intact || !self.cell(slot).seize(word) {
            return None;
        }
        arch::order_stores();
        if request.size < block.size {
            self.cpu.wipe(from_block.before(old_end).from(request.size));
        } else {
            // SAFETY: the canary lies in the slot.
            unsafe { Canary::ABSENT.write(block.end()) };
        }
        let resized = word.next_use(request.kind(), live.offset(), request.size);
        self.publish(slot, resized, block.start + request.size);
        Some(Resize::Done)
    }
}
