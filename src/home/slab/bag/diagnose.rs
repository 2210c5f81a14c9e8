//! Finds out what is wrong with a slot, once a quick check has said no.

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::Vacated;
use super::live_slot::LiveSlot;
use super::slot::{Slot, SlotOps};
use super::word::{State, Word};
use crate::block::{Claim, Lookup, Request, Resize};
use crate::config::Class;
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::{Owner, Space};
use crate::sys::arch::{self, Cpu};
use crate::sys::region::Region;

/// An address in a sub-bag, with all that the slow way needs to deal with it.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    ops: SlotOps,
    address: usize,
    /// Nothing before the sub-bag's first slot.
    slot: Option<Slot>,
}

impl Spot {
    /// Nothing if no sub-bag has the address.
    #[inline(always)]
    pub(crate) fn at(space: &Space, address: usize) -> Option<Self> {
        let entry = space.map.entry(address);
        (entry.owner() == Owner::Slab).then_some(())?;
        let ops = SlotOps::of(space.config, space.config.classes.get(entry.class()));
        // SAFETY: the entry is the map's, and the class is the entry's.
        Some(Self { ops, address, slot: unsafe { ops.locate(entry, address) } })
    }

    pub(crate) fn class(self) -> &'static Class {
        self.ops.class
    }

    pub(crate) fn slot(self) -> Option<Slot> {
        self.slot
    }

    /// How many blocks the slot has held, wrapping at a power of two.
    pub(crate) fn uses(self) -> usize {
        self.slot.map_or(0, |slot| self.ops.cell(slot).load().uses())
    }

    #[inline(always)]
    pub(crate) fn look_up(self) -> Lookup {
        let Some(slot) = self.slot else { return Lookup::Unused };
        let word = self.ops.cell(slot).load();
        match word.state() {
            State::BLANK | State::BUSY => Lookup::Unused,
            State::FREED | State::RELEASED => Lookup::Freed(slot.block(word)),
            _ => Lookup::Live(slot.block(word)),
        }
    }

    /// Judges a pointer from the metadata alone.
    fn find_live(self, claim: Claim) -> Result<(Slot, Word), Violation> {
        let slot = self.slot.ok_or(Violation::ForeignFree { pointer: self.address })?;
        let word = self.ops.cell(slot).load();
        let block = slot.block(word);
        let there = match word.state().kind() {
            Some(made) if block.start == self.address => {
                let settings = &self.ops.config.settings;
                return Violation::check_claim(claim, block, made, settings).map(|()| (slot, word));
            }
            Some(_) => Lookup::Live(block),
            None if word.state() == State::BLANK => Lookup::Unused,
            None => Lookup::Freed(block),
        };
        Err(Violation::of_bad_pointer(self.address, there))
    }

    /// Frees the block that starts here, and returns its slot. A damaged slot is retired instead.
    pub(crate) fn free(self, claim: Claim) -> Result<Vacated, Violation> {
        let (ops, (slot, word)) = (self.ops, self.find_live(claim)?);
        let (live, lost_a_race) =
            (LiveSlot::of(slot, word), Violation::DoubleFree { block: slot.block(word) });
        match if ops.is_intact(live) { None } else { ops.damage(slot, word) } {
            None => ops.vacate(live).ok_or(lost_a_race),
            Some(violation) => Err(if ops.retire(slot, word) { violation } else { lost_a_race }),
        }
    }

    /// Resizes the block that starts here where it is, if it can. A violation changes nothing.
    pub(crate) fn try_resize(self, claim: Claim, request: Request) -> Result<Resize, Violation> {
        let (slot, word) = self.find_live(claim)?;
        match self.ops.resize(LiveSlot::of(slot, word), request) {
            Some(resize) => Ok(resize),
            None if self.ops.cell(slot).load() != word => {
                Err(Violation::DoubleFree { block: slot.block(word) })
            }
            // Without damage, a neighbour was changing under the check. The `free` after a move checks again.
            None => self.ops.settled_damage(slot).map_or(Ok(Resize::MustMove { old_size: word.size() }), Err),
        }
    }
}

impl SlotOps {
    /// Takes a slot out of use for good, unless another thread changed it.
    fn retire(self, slot: Slot, word: Word) -> bool {
        let retired = self.cell(slot).seize(word);
        // A core dump should show the damage. A program that goes on should not meet it again.
        if retired && !self.config.settings.abort {
            self.cpu.wipe(self.bytes(slot));
            if self.class.wipe && word.state().kind().is_some() && word.offset() == 0 {
                self.repair_front(slot);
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

    /// The check of a slot by anyone but its owner: the patrol, `verify` and the thread in the background.
    pub(super) fn damage_from_afar(self, slot: Slot) -> Option<Violation> {
        self.is_readable(slot, self.cell(slot).load()).then_some(())?;
        // The owner may have freed or resized the block meanwhile, even so often that its word is the same again.
        self.settled_damage(slot).and_then(|_| self.settled_damage(slot))
    }

    /// The same, but it reads only the canary of a sound block, whose padding may be pages that were never touched.
    pub(super) fn damage_at_canary(self, slot: Slot) -> Option<Violation> {
        let word = self.cell(slot).load();
        (word.state().kind().is_some() && self.is_readable(slot, word)).then_some(())?;
        self.canary(slot, word).first_change_in(self.bytes(slot).from(word.offset() + word.size()))?;
        self.damage_from_afar(slot)
    }

    /// A program may protect a block that it has aligned to a page, and the kernel rounds that up over the canary.
    fn is_readable(self, slot: Slot, word: Word) -> bool {
        let (block, page) = (slot.block(word), self.config.page);
        let may_be_protected = self.config.classes.is_aligned(self.class) && block.start.is_multiple_of(page);
        word.state().kind().is_none() || !may_be_protected || block.size.is_multiple_of(page)
    }

    /// Checks a slot that other threads may be using. One that changes meanwhile passes.
    fn settled_damage(self, slot: Slot) -> Option<Violation> {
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
            let padding = if self.class.wipe { bytes } else { bytes.before(0) };
            let in_front = || self.class.wipe.then(|| self.damage_in_front(slot, word.offset())).flatten();
            let before = padding.before(word.offset()).first_nonzero().or_else(in_front);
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

#[cfg(all(test, loom))]
impl Spot {
    /// What `verify` does for this slot. All the slots of a narrow sub-bag are too many for the model.
    pub(crate) fn verify(self) -> Option<Violation> {
        self.ops.damage_from_afar(self.slot?)
    }

    /// Returns what puts the slot back as it is now, as so many uses would that its count wraps.
    pub(crate) fn full_circle(self) -> impl FnOnce() {
        let (ops, slot) = (self.ops, self.slot.unwrap());
        let word = ops.cell(slot).load();
        move || {
            assert!(ops.cell(slot).seize(ops.cell(slot).load()));
            ops.cpu.wipe(ops.bytes(slot));
            ops.publish(slot, word, slot.block(word).end());
        }
    }
}
