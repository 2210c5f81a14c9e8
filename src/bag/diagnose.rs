//! Finds out what is wrong with a slot, once a quick check has said no.

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::live_slot::Tenant;
use super::warden::{Slot, Warden};
use super::word::{State, Word};
use crate::block::{Claim, Request, Resize, Sighting};
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::Owner;
use crate::sys::cpu::{self, Cpu};
use crate::sys::region::Region;

impl Warden {
    #[inline(always)]
    pub(crate) fn sight(self, owner: Owner, address: usize) -> Sighting {
        let Some(slot) = self.locate(owner, address) else { return Sighting::Unused };
        let word = self.cell(slot).load();
        match word.state() {
            State::BLANK | State::BUSY => Sighting::Unused,
            State::FREED | State::RELEASED => Sighting::Freed(slot.block(word)),
            _ => Sighting::Live(slot.block(word)),
        }
    }

    /// Judges a pointer from the metadata alone.
    fn find_live(self, owner: Owner, address: usize, claim: Claim) -> Result<(Slot, Word), Violation> {
        let slot = self.locate(owner, address).ok_or(Violation::ForeignFree { pointer: address })?;
        let word = self.cell(slot).load();
        let block = slot.block(word);
        let there = match word.state().kind() {
            Some(made) if block.start == address => {
                return Violation::check_claim(claim, block, made, &self.config.settings)
                    .map(|()| (slot, word));
            }
            Some(_) => Sighting::Live(block),
            None if word.state() == State::BLANK => Sighting::Unused,
            None => Sighting::Freed(block),
        };
        Err(Violation::of_bad_pointer(address, there))
    }

    /// Frees the block at `address`, and returns its slot. A damaged slot is retired instead.
    pub(crate) fn free(self, owner: Owner, address: usize, claim: Claim) -> Result<Slot, Violation> {
        let (slot, word) = self.find_live(owner, address, claim)?;
        match self.damage(slot, word) {
            None if self.vacate(Tenant::of(slot, word)) => Ok(slot),
            Some(violation) if self.retire(slot, word) => Err(violation),
            _ => Err(Violation::DoubleFree { block: slot.block(word) }),
        }
    }

    /// Resizes the block at `address` where it is, if it can. A violation changes nothing.
    pub(crate) fn try_resize(
        self,
        owner: Owner,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        let (slot, word) = self.find_live(owner, address, claim)?;
        self.resize(Tenant::of(slot, word), request).ok_or_else(|| {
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
        let Some(violation) = self.damage(slot, word) else { return Ok(()) };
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

    fn damage(self, slot: Slot, word: Word) -> Option<Violation> {
        let (bytes, block) = (self.bytes(slot), slot.block(word));
        if word.state().kind().is_some() {
            if self.is_intact(Tenant::of(slot, word)) {
                return None;
            }
            // SAFETY: another slot or the sub-bag's lead lies before the slot.
            let last_before = unsafe { Region::new(block.start - 1, self.class.wipe.into()) };
            let padding = if self.class.wipe { bytes } else { bytes.before(0) };
            let before = padding.before(word.offset()).first_nonzero().or(last_before.first_nonzero());
            let at = before.or_else(|| first_after(padding, self.canary(slot, word), block.end()))?;
            return Some(Violation::of_damage_near(block, at));
        }
        if word.state() == State::BUSY
            || !self.class.wipe
            || self.is_clean_between(slot, word, 0, bytes.len())
        {
            return None;
        }
        let at = match self.free_canary(slot, word) {
            Some((canary, at)) => {
                bytes.before(at).first_nonzero().or_else(|| first_after(bytes, canary, slot.start + at))
            }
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
        cpu::order_stores();
        self.erase_free_canary(slot, word);
        cell.store(word.with_state(State::RELEASED));
        Ok(())
    }
}

/// The first wrong byte of the canary at address `at` in a slot, or of the zeroes in `bytes` after it.
fn first_after(bytes: Region, canary: Canary, at: usize) -> Option<usize> {
    // SAFETY: the canary lies in a slot.
    let in_canary = unsafe { canary.first_change(at) };
    in_canary.map(|index| at + index).or_else(|| bytes.from(at + Canary::LEN - bytes.start()).first_nonzero())
}
