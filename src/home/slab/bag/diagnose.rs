//! Finds out what is wrong with a slot, once a quick check has said no.

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::live_slot::LiveSlot;
use super::slot::{Slot, SlotOps};
use super::word::{State, Word};
use crate::block::{Claim, Lookup, Request, Resize};
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::Entry;
use crate::sys::arch::{self, Cpu};
use crate::sys::region::Region;

impl SlotOps {
    #[inline(always)]
    pub(crate) fn look_up(self, entry: Entry, address: usize) -> Lookup {
        let Some(slot) = self.locate(entry, address) else { return Lookup::Unused };
        let word = self.cell(slot).load();
        match word.state() {
            State::BLANK | State::BUSY => Lookup::Unused,
            State::FREED | State::RELEASED => Lookup::Freed(slot.block(word)),
            _ => Lookup::Live(slot.block(word)),
        }
    }

    /// Judges a pointer from the metadata alone.
    fn find_live(self, entry: Entry, address: usize, claim: Claim) -> Result<(Slot, Word), Violation> {
        let slot = self.locate(entry, address).ok_or(Violation::ForeignFree { pointer: address })?;
        let word = self.cell(slot).load();
        let block = slot.block(word);
        let there = match word.state().kind() {
            Some(made) if block.start == address => {
                return Violation::check_claim(claim, block, made, &self.config.settings)
                    .map(|()| (slot, word));
            }
            Some(_) => Lookup::Live(block),
            None if word.state() == State::BLANK => Lookup::Unused,
            None => Lookup::Freed(block),
        };
        Err(Violation::of_bad_pointer(address, there))
    }

    /// Frees the block at `address`, and returns its slot. A damaged slot is retired instead.
    pub(crate) fn free(self, entry: Entry, address: usize, claim: Claim) -> Result<Slot, Violation> {
        let (slot, word) = self.find_live(entry, address, claim)?;
        let damage = if self.is_intact(LiveSlot::of(slot, word)) { None } else { self.damage(slot, word) };
        match damage {
            None if self.vacate(LiveSlot::of(slot, word)) => Ok(slot),
            Some(violation) if self.retire(slot, word) => Err(violation),
            _ => Err(Violation::DoubleFree { block: slot.block(word) }),
        }
    }

    /// Resizes the block at `address` where it is, if it can. A violation changes nothing.
    pub(crate) fn try_resize(
        self,
        entry: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        let (slot, word) = self.find_live(entry, address, claim)?;
        self.resize(LiveSlot::of(slot, word), request).ok_or_else(|| {
            self.settled_damage(slot).unwrap_or(Violation::DoubleFree { block: slot.block(word) })
        })
    }

    /// Takes a slot out of use for good, unless another thread changed it.
    pub(crate) fn retire(self, slot: Slot, word: Word) -> bool {
        let retired = self.cell(slot).seize(word);
        // A core dump should show the damage. A program that goes on should not meet it again.
        if retired && !self.config.settings.abort {
            self.cpu.wipe(self.bytes(slot));
            if self.class.wipe && word.state().kind().is_some() && word.offset() == 0 {
                // SAFETY: the byte before a slot is always zero, unless this block's underflow changed it.
                unsafe { ((slot.start - 1) as *mut u8).write_volatile(0) };
            }
        }
        retired
    }

    /// Checks a free slot that is the caller's in full, and retires it if it is damaged.
    pub(crate) fn check_or_retire(self, slot: Slot) -> Result<(), Violation> {
        let word = self.cell(slot).load();
        let is_clean = self.is_clean_between(slot, word, 0, self.class.slot());
        let Some(violation) = (!is_clean).then(|| self.damage(slot, word)).flatten() else { return Ok(()) };
        self.retire(slot, word);
        Err(violation)
    }

    /// Checks a slot that other threads may be using. One that changes meanwhile passes.
    pub(crate) fn settled_damage(self, slot: Slot) -> Option<Violation> {
        let word = self.cell(slot).load();
        let damage = self.damage(slot, word);
        fence(Acquire);
        damage.filter(|_| self.cell(slot).load() == word)
    }

    /// Another thread may be changing the slot, so every read goes through a load that may race.
    fn damage(self, slot: Slot, word: Word) -> Option<Violation> {
        let (bytes, block) = (self.bytes(slot), slot.block(word));
        if word.state().kind().is_some() {
            if !self.class.canary {
                return None;
            }
            // SAFETY: another slot or the sub-bag's lead lies before the slot.
            let last_before = unsafe { Region::new(block.start - 1, self.class.wipe.into()) };
            let padding = if self.class.wipe { bytes } else { bytes.before(0) };
            let before = padding.before(word.offset()).first_nonzero().or(last_before.first_nonzero());
            let at = before.or_else(|| first_after(bytes, padding, self.canary(slot, word), block.end()))?;
            return Some(Violation::of_damage_near(block, at));
        }
        if word.state() == State::BUSY || !self.class.wipe {
            return None;
        }
        let at = match self.free_canary(slot, word) {
            Some((canary, at)) => bytes
                .before(at)
                .first_nonzero()
                .or_else(|| first_after(bytes, bytes, canary, slot.start + at)),
            None => bytes.first_nonzero(),
        }?;
        Some(if word.state() == State::BLANK {
            Violation::StrayWrite { at }
        } else {
            Violation::WriteAfterFree { block, at }
        })
    }

    /// Removes the canary of a free slot that is the caller's, so that its pages can go.
    pub(super) fn mark_released(self, slot: Slot) -> Result<(), Violation> {
        let (cell, word) = (self.cell(slot), self.cell(slot).load());
        if word.state() != State::FREED {
            return Ok(());
        }
        // Erasing a narrow slot's canary wipes all of it, and any evidence too.
        if !self.is_clean_between(slot, word, 0, if self.is_narrow() { self.class.slot() } else { 0 }) {
            self.check_or_retire(slot)?;
        }
        cell.store(word.with_state(State::BUSY));
        arch::order_stores();
        self.erase_free_canary(slot, word);
        cell.store(word.with_state(State::RELEASED));
        Ok(())
    }
}

/// The first wrong byte of the canary at address `at` in a slot's `bytes`, or of the `padding` after it.
fn first_after(bytes: Region, padding: Region, canary: Canary, at: usize) -> Option<usize> {
    let whole = bytes.from(at - bytes.start());
    canary.first_change_in(whole).or_else(|| padding.from(at + Canary::LEN - padding.start()).first_nonzero())
}
