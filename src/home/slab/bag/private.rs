//! Lanes that share nothing: a sub-bag that is made for one stays in it, so its slots come back to it.
//!
//! Their sub-bags are still on their class's list, so `verify`, the patrol and purging cover them.

use super::sub_bag::{Lane, PrivateLane, SubBag};
use super::{Bags, FreeSlot};
use crate::config::Class;

impl Bags {
    /// Opens a lane for one class. Use it with [`Self::take`] or with [`Self::take_unused`], never both.
    pub(crate) fn open_lane(
        &self,
        class: &Class,
        lane: &'static mut PrivateLane,
        label: usize,
    ) -> &'static PrivateLane {
        lane.label = label;
        let (bag, lane) = (self.bag(class), &*lane);
        let _state = bag.state.lock();
        lane.older.set(bag.lanes.private.replace(Some(lane)));
        lane
    }

    /// A slot that was never given out before. One that is given back waits only to be purged.
    pub(crate) fn take_unused(&self, class: &'static Class, lane: &'static PrivateLane) -> Option<FreeSlot> {
        let mut state = self.bag(class).state.lock();
        let next =
            |(sub_bag, from): (&'static SubBag, usize)| Some((sub_bag, sub_bag.cold.next_member(from)?));
        // At a limit on address space, the sub-bag may have gone to another lane.
        let cursor = lane.unused.take().filter(|(sub_bag, _)| sub_bag.lane.get() == Lane::Private(lane));
        let (sub_bag, index) = match cursor.and_then(next) {
            Some(found) => found,
            None => next((self.grow(class, &mut state, Lane::Private(lane))?, 0))?,
        };
        sub_bag.cold.remove(index);
        self.bag(class).lanes.file(sub_bag, Lane::Private(lane));
        lane.unused.set(Some((sub_bag, index + 1)));
        // SAFETY: just removed.
        Some(unsafe { FreeSlot::out_of_bag(sub_bag.slot(index)) })
    }
}
