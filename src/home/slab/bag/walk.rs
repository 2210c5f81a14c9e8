//! Walks over the slots of all bags: a little in each turn, all of them for `verify`, and the count of blocks.
//!
//! No walk reads a slot under a bag's lock. One that reads slots in use holds `Bags::walk`, which keeps their
//! pages mapped. Turns only try that lock, so no allocation or free waits for it.

use core::sync::atomic::Ordering::Relaxed;

use super::sub_bag::SubBag;
use super::word::{State, WordCell};
use super::{Bags, FreeSlot, Slot};
use crate::config::Class;
use crate::report::Violation;

/// One turn reads this much of the free slots that wait in a bag, in at most so many slots.
const FREE_BYTES: usize = 4096;
const FREE_SLOTS: usize = 16;
/// It passes at most this many sub-bags that have none.
const SUB_BAGS: usize = 16;

/// One turn checks this many canaries, each of which may miss the CPU's caches.
const CANARIES: usize = 4;
/// It passes at most this many slots for them, with a block or without.
const SLOTS: usize = 64;

/// Where the check of canaries goes on: a sub-bag, and the index of a slot.
#[derive(Default)]
pub(super) struct Walk(Option<&'static SubBag>, usize);

impl Bags {
    /// No sub-bag loses its addresses while the result lives.
    pub(crate) fn keep_addresses(&self) -> impl Sized {
        self.walk.lock()
    }

    /// Checks the next few warm slots of a bag, which are out of it meanwhile.
    pub(crate) fn patrol_free(&self, class: &'static Class) -> Result<(), Violation> {
        if class.neighbours == 0 || self.bag(class).warm.load(Relaxed) == 0 {
            return Ok(());
        }
        let (ops, mut slots) = (self.ops(class), [const { None }; FREE_SLOTS]);
        let Some(from) = self.take_for_patrol(class, &mut slots) else { return Ok(()) };
        let outcome = slots.iter_mut().try_for_each(|place| match place.as_ref().map(FreeSlot::slot) {
            Some(slot) if !ops.part_is_clean(slot, from, FREE_BYTES) => {
                ops.check_or_retire(slot).inspect_err(|_| *place = None)
            }
            _ => Ok(()),
        });
        self.give_back(class, slots.into_iter().flatten());
        outcome
    }

    /// Fills some of `places` from one sub-bag, and returns the offset from which to read those slots.
    fn take_for_patrol(&self, class: &'static Class, places: &mut [Option<FreeSlot>]) -> Option<usize> {
        let bag = self.bag(class);
        let mut state = bag.state.try_lock()?;
        let (sub_bag, first, offset) = (0..SUB_BAGS).find_map(|_| {
            let (current, offset) = state.patrolled;
            let sub_bag = current.or_else(|| bag.sub_bags().next())?;
            state.patrolled = (sub_bag.older, 0);
            (sub_bag.warm.count() > 0 && !sub_bag.is_withdrawn.get()).then_some(())?;
            Some((sub_bag, sub_bag.warm.next_member(class.slot_size.slots_in(offset))?, offset))
        })?;
        let (idle, from) = (sub_bag.idle(), offset.saturating_sub(first * class.slot()));
        let indices = core::iter::successors(Some(first), |index| sub_bag.warm.next_member(index + 1));
        for (place, index) in places.iter_mut().zip(indices).take((FREE_BYTES / class.slot()).max(1)) {
            sub_bag.warm.remove(index);
            // SAFETY: just removed.
            *place = Some(unsafe { FreeSlot::out_of_bag(sub_bag.slot(index)) });
            state.patrolled = (Some(sub_bag), index * class.slot() + class.slot().min(from + FREE_BYTES));
        }
        self.refile(sub_bag, idle, sub_bag.lane.get());
        Some(from)
    }

    /// Checks the canaries of the next few live blocks, so that an overflow shows without a `free`.
    ///
    /// A damaged block stays its owner's, so it is found again on the next lap.
    pub(crate) fn patrol_live(&self) -> Result<(), Violation> {
        let settings = &self.space.config.settings;
        let is_wanted = settings.canary && settings.neighbours != 0;
        let Some(mut walk) = is_wanted.then(|| self.walk.try_lock()).flatten() else { return Ok(()) };
        let Walk(current, first) = *walk;
        let Some(sub_bag) = current.filter(|sub_bag| first < sub_bag.slots) else {
            *walk = Walk(self.sub_bag_after(current), 0);
            return Ok(());
        };
        let (ops, mut indices) = (self.ops(sub_bag.class), first..sub_bag.slots.min(first + SLOTS));
        let live = sub_bag.slots_where(indices.by_ref(), |state| state.kind().is_some());
        let damage = live.take(CANARIES).find_map(|slot| ops.damage_at_canary(slot));
        walk.1 = indices.start;
        damage.map_or(Ok(()), Err)
    }

    /// Goes through each class from its newest sub-bag to its oldest, and then starts over.
    fn sub_bag_after(&self, current: Option<&SubBag>) -> Option<&'static SubBag> {
        if let Some(older) = current.and_then(|sub_bag| sub_bag.older) {
            return Some(older);
        }
        let done = current.map_or(0, |sub_bag| sub_bag.class.id.index());
        let mut later = self.space.config.classes.all().iter().filter(|class| class.id.index() > done);
        later.find_map(|class| self.bag(class).sub_bags().next())
    }

    /// Checks every slot that was ever used, wherever it is now. `found` runs with no lock held.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        for sub_bag in
            core::iter::successors(self.sub_bag_after(None), |&done| self.sub_bag_after(Some(done)))
        {
            let (ops, mut indices) = (self.ops(sub_bag.class), 0..sub_bag.slots);
            let mut next_damage = || {
                let _walk = self.walk.lock();
                let mut used = sub_bag.slots_where(indices.by_ref(), |state| state != State::BLANK);
                used.find_map(|slot| ops.damage_from_afar(slot))
            };
            while let Some(violation) = next_damage() {
                found(violation);
            }
        }
    }

    /// The number of live blocks in a class and their bytes. Takes no lock.
    pub(crate) fn count_live(&self, class: &Class) -> (usize, usize) {
        let sub_bags = self.bag(class).sub_bags();
        let words = sub_bags.flat_map(|sub_bag| (0..sub_bag.slots).map(|index| sub_bag.cell(index).load()));
        let live = words.filter(|word| word.state().kind().is_some());
        live.fold((0, 0), |(count, bytes), word| (count + 1, bytes + word.size()))
    }
}

impl SubBag {
    fn cell(&self, index: usize) -> WordCell {
        // SAFETY: the sub-bag has a word of this width for each slot, and for one more.
        unsafe { WordCell::at(self.word(index.min(self.slots)), self.class.narrow) }
    }

    /// `is_wanted` refuses blank slots, which are all that a sub-bag without addresses has.
    fn slots_where(
        &self,
        indices: impl Iterator<Item = usize>,
        is_wanted: impl Fn(State) -> bool,
    ) -> impl Iterator<Item = Slot> {
        debug_assert!(!is_wanted(State::BLANK));
        indices.filter(move |&index| is_wanted(self.cell(index).load().state())).map(|index| self.slot(index))
    }
}
