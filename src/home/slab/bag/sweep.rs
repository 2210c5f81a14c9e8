//! Walks over a class's slots: the slow patrol, the full check, and the count of blocks.

use super::word::{State, WordCell};
use super::{Bags, STRIPE};
use crate::config::Class;
use crate::report::Violation;

/// How many stripes one turn of the slow patrol checks, and how many sub-bags it may pass.
const STEPS: usize = 16;

impl Bags {
    /// Checks the next few stripes of the warm slots that wait in a bag.
    pub(crate) fn patrol(&self, class: &'static Class) -> Result<(), Violation> {
        let (bag, ops) = (self.bag(class), self.ops(class));
        if class.neighbours == 0 || bag.warm.load(core::sync::atomic::Ordering::Relaxed) == 0 {
            return Ok(());
        }
        let Some(mut state) = bag.state.try_lock() else { return Ok(()) };
        for _ in 0..STEPS {
            let (current, offset) = state.patrolled;
            let Some(sub_bag) = current.or_else(|| bag.sub_bags().next()) else { break };
            let next = (sub_bag.warm.count() > 0)
                .then(|| sub_bag.warm.next_member(class.slot_size.slots_in(offset)));
            let Some(index) = next.flatten() else {
                state.patrolled = (sub_bag.older, 0);
                continue;
            };
            let (slot, slot_offset) = (sub_bag.slot(index), index * class.slot());
            let from = offset.saturating_sub(slot_offset);
            state.patrolled = (Some(sub_bag), slot_offset + class.slot().min(from + STRIPE));
            if !ops.stripe_is_clean(slot, from)
                && let Err(violation) = ops.check_or_retire(slot)
            {
                let idle = sub_bag.idle();
                sub_bag.retire(index);
                self.refile(sub_bag, idle, sub_bag.lane.get());
                return Err(violation);
            }
        }
        Ok(())
    }

    /// Checks every slot that was ever used, wherever it is now. `found` runs with no lock held.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        for class in self.space.config.classes.all() {
            let (bag, ops) = (self.bag(class), self.ops(class));
            for sub_bag in bag.sub_bags() {
                let mut indices = 0..sub_bag.slots;
                // The lock keeps the sub-bag mapped. One without addresses has only blank slots.
                let mut next_damage = || {
                    let _state = bag.state.lock();
                    let slots = indices.by_ref().map(|index| sub_bag.slot(index));
                    let mut used = slots.filter(|&slot| ops.cell(slot).load().state() != State::BLANK);
                    used.find_map(|slot| ops.settled_damage(slot))
                };
                while let Some(violation) = next_damage() {
                    found(violation);
                }
            }
        }
    }

    /// The number of live blocks in a class and their bytes. Takes no lock.
    pub(crate) fn count_live(&self, class: &Class) -> (usize, usize) {
        let words = self.bag(class).sub_bags().flat_map(|sub_bag| {
            // SAFETY: the sub-bag has a word of this width for each slot.
            (0..sub_bag.slots).map(|index| unsafe { WordCell::at(sub_bag.word(index), class.narrow) }.load())
        });
        let live = words.filter(|word| word.state().kind().is_some());
        live.fold((0, 0), |(count, bytes), word| (count + 1, bytes + word.size()))
    }
}
