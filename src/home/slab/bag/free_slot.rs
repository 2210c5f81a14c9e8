//! A free slot: watched while it waits, checked once more, and occupied.

use super::slot::{SPARSE, Slot, SlotOps};
use super::word::{State, Word};
use super::{DENSE_SLOT, FreeSlot};
use crate::block::Request;
use crate::secret::{Canary, Dice};
use crate::sys::arch::{self, Cpu};
use crate::sys::pages::{Hint, Pages, align_up};
use crate::sys::region::Region;

/// The bytes at each end of a wide slot that are checked even if the rest is not.
const EDGE: usize = 128;

/// One tag offers this many places for the free canary of a block that may be barely used.
const PLACES: usize = 64;

/// An offset in the slot, within the block that `word` describes.
#[inline(always)]
fn place_of_free_canary(word: Word, tag: [u64; 2], choice: usize) -> usize {
    let (start, step) = (tag[1] as u32, (tag[1] >> 32) as u32);
    let dice = Dice::pair(start.wrapping_add(step.wrapping_mul(choice as u32)).into()).0;
    word.offset() + dice.below(word.size().saturating_sub(Canary::LEN) + 1)
}

impl<C: Cpu> SlotOps<C> {
    /// The canary of a free slot and its offset, if it has one. The tag also chooses the place.
    #[inline(always)]
    pub(super) fn free_canary(self, slot: Slot, word: Word) -> Option<(Canary, usize)> {
        if !self.has_free_canary() || word.state() != State::FREED {
            return None;
        }
        let choice = if self.has_choice_of_places(word) { word.uses() % PLACES } else { 0 };
        let tag = self.free_tag(slot, if choice == 0 { word } else { word.with_uses(word.uses() - choice) });
        Some((Canary::from_tag(tag), place_of_free_canary(word, tag, choice)))
    }

    #[inline(always)]
    fn free_tag(self, slot: Slot, word: Word) -> [u64; 2] {
        self.config.mac.tag(self.cpu, [slot.start as u64, word.bits()])
    }

    /// Whether the low bits of a freed word's count choose the place of its canary.
    #[inline(always)]
    fn has_choice_of_places(self, word: Word) -> bool {
        !self.is_narrow() && word.size() >= SPARSE && self.config.settings.may_skip_counts()
    }

    /// Wipes a block that may be barely used, and returns a word whose free canary lies on a page that was used.
    ///
    /// Anywhere else the canary would take memory, and in time on every page.
    #[inline(never)]
    pub(super) fn wipe_sparse(self, slot: Slot, freed: Word, part: Region) -> Word {
        const TAGS: usize = 4;
        let page = self.config.page;
        let bit_of = |address: usize| 1_u64 << ((address >> page.trailing_zeros()) % 64);
        let (mut used, mut may_fault) = (0, freed.uses() == 1);
        for piece in part.pieces(page) {
            if self.config.is_touched(piece) {
                self.cpu.wipe(piece);
                used |= bit_of(piece.start());
            } else if core::mem::take(&mut may_fault) {
                // The slot's first block has left pages alone, and reading them would cost a fault each.
                Pages::around(piece.start(), slot.start + self.class.slot(), page)
                    .hint(Hint::PopulateForReading);
            }
        }
        if !self.has_free_canary() || !self.has_choice_of_places(freed) {
            return freed;
        }
        // The count always passes a multiple of `PLACES`, so that no tag serves two frees.
        let first = (freed.uses() + 1).next_multiple_of(PLACES);
        let suitable = (first..).step_by(PLACES).take(TAGS).find_map(|uses| {
            let tag = self.free_tag(slot, freed.with_uses(uses));
            let suits =
                |&choice: &usize| used & bit_of(slot.start + place_of_free_canary(freed, tag, choice)) != 0;
            Some(uses + (0..PLACES).find(suits)?)
        });
        freed.with_uses(suitable.unwrap_or(first))
    }

    /// Checks the free canary, and the other bytes at the offsets `from..to`.
    #[inline(always)]
    pub(super) fn is_clean_between(self, slot: Slot, word: Word, from: usize, to: usize) -> bool {
        let bytes = self.bytes(slot).before(to);
        let Some((canary, at)) = self.free_canary(slot, word) else {
            return self.cpu.is_zero(bytes.from(from));
        };
        // SAFETY: the canary lies in the slot.
        unsafe { canary.first_change(slot.start + at) }.is_none()
            && self.cpu.is_zero(bytes.before(at).from(from))
            && self.cpu.is_zero(bytes.from(from.max(at + Canary::LEN)))
    }

    /// One step of a patrol: checks `span` bytes of a free slot from offset `from`, or all of a narrow one.
    #[inline(always)]
    pub(crate) fn part_is_clean(self, slot: Slot, from: usize, span: usize) -> bool {
        if self.is_narrow() {
            let len = self.slot_size.slot();
            let canary =
                if self.has_free_canary() { self.free_canary(slot, self.cell(slot).load()) } else { None };
            // SAFETY: narrow slots are short, and the canary lies in the slot.
            return unsafe {
                match canary {
                    Some((canary, at)) => {
                        canary.first_change(slot.start + at).is_none()
                            && self.cpu.short_is_zero_outside(slot.start, len, at, at + Canary::LEN)
                    }
                    None => self.cpu.short_are_zero([slot.start], len),
                }
            };
        }
        // Reading pages that have no memory yet would cost a fault each.
        let word = self.cell(slot).load();
        word.state() != State::FREED || self.is_clean_between(slot, word, from, from + span)
    }

    /// Checks several free slots at once, if the class is narrow.
    #[inline(always)]
    pub(crate) fn narrow_are_zero(self, [a, b, c]: [Slot; 3]) -> bool {
        // SAFETY: narrow slots are short.
        self.is_narrow()
            && unsafe { self.cpu.short_are_zero([a.start, b.start, c.start], self.slot_size.slot()) }
    }

    /// The last check of a free slot.
    #[inline(always)]
    pub(crate) fn is_fit_for_reuse(self, slot: Slot, request: Request) -> bool {
        let (word, len) = (self.cell(slot).load(), self.slot_size.slot());
        if !self.wipes() {
            return true;
        } else if self.is_narrow() {
            return self.part_is_clean(slot, 0, len);
        }
        let scan = match word.state() {
            State::BLANK => request.is_zeroed() && len < SPARSE,
            _ => self.is_plain() || self.class.scan || request.is_zeroed(),
        };
        if scan && !self.is_plain() && len > DENSE_SLOT && word.state() == State::RELEASED {
            // A slot that is not sparse had all its memory before the purge, so it may have it back.
            let hint = if len < SPARSE { Hint::PopulateForWriting } else { Hint::PopulateForReading };
            Pages::around(slot.start, slot.start + len, self.config.page).hint(hint);
        }
        if scan {
            return self.is_clean_between(slot, word, 0, len);
        }
        // A linear write from a neighbour must cross an edge, so the pages between need no memory for the check.
        self.is_clean_between(slot, word, 0, EDGE) && self.is_clean_between(slot, word, len - EDGE, len)
    }

    /// Puts a block at a random offset in a free slot, and returns its address.
    ///
    /// # Safety
    /// The slot is of this class, which was chosen for the request.
    #[inline(always)]
    pub(crate) unsafe fn occupy(self, slot: FreeSlot, request: Request, dice: Dice) -> usize {
        let slot = slot.slot();
        let cell = self.cell(slot);
        let old = cell.load();
        debug_assert!(matches!(old.state(), State::BLANK | State::FREED | State::RELEASED));
        debug_assert!(self.class.offsets(request.size, request.align()) > 0);
        if !self.wipes() && request.is_zeroed() && old.state() != State::BLANK {
            self.wipe(slot, self.bytes(slot));
        }
        // Every slot is aligned for ordinary requests.
        let lowest = if !self.is_plain() && request.is_over_aligned() {
            align_up(slot.start, request.align()) - slot.start
        } else {
            0
        };
        let offsets =
            ((self.slot_size.slot() - Canary::LEN - request.size - lowest) >> request.align_log2()) + 1;
        let offset = lowest + (dice.below(offsets) << request.align_log2());
        let word = old.next_use(request.kind(), offset, request.size);

        // A walk by another thread must not judge the slot while it changes.
        cell.store(old.with_state(State::BUSY));
        arch::order_stores();
        self.erase_free_canary(slot, old);
        self.publish(slot, word, slot.start + offset + request.size);
        slot.start + offset
    }

    #[inline(always)]
    pub(super) fn erase_free_canary(self, slot: Slot, word: Word) {
        if self.has_free_canary() && self.is_narrow() {
            // Quicker than finding the canary again.
            self.wipe(slot, self.bytes(slot));
        } else if let Some((_, at)) = self.free_canary(slot, word) {
            // SAFETY: the canary lies in the slot.
            unsafe { Canary::ABSENT.write(slot.start + at) };
        }
    }
}
