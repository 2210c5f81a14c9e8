//! One class's lanes, and the choice of a sub-bag among them.

use core::cell::Cell;

use super::sub_bag::{LANES, Lane, List, Lists, PrivateLane, SubBag};

/// The cells belong to whoever holds the lock of the class's bag. All zero bytes are empty lanes.
pub(super) struct Lanes {
    shared: [Lists; LANES],
    /// The sub-bags that have no addresses.
    pub(super) vacant: List,
    /// The newest private lane.
    pub(super) private: Cell<Option<&'static PrivateLane>>,
    /// The private lane that was purged last.
    purged: Cell<Option<&'static PrivateLane>>,
}

// SAFETY: the cells are used under the bag's lock only.
unsafe impl Sync for Lanes {}

impl Lanes {
    fn lists(&'static self, lane: Lane) -> &'static Lists {
        match lane {
            Lane::Shared(index) => &self.shared[index % LANES],
            Lane::Private(private) => &private.lists,
        }
    }

    /// Moves a sub-bag to the list that its state calls for, in `lane`.
    pub(super) fn file(&'static self, sub_bag: &'static SubBag, lane: Lane) {
        sub_bag.lane.set(lane);
        sub_bag.move_to(match (sub_bag.warm.count(), sub_bag.cold.count()) {
            _ if sub_bag.extent.get().pages.is_empty() => Some(&self.vacant),
            (0, 0) => None,
            (0, _) => Some(&self.lists(lane).cold),
            _ => Some(&self.lists(lane).warm),
        });
    }

    /// The sub-bag that `lane` should draw from. Memory that is resident comes first.
    pub(super) fn best_for(&'static self, lane: Lane) -> Option<&'static SubBag> {
        let (own, others) =
            (self.lists(lane), if let Lane::Shared(_) = lane { &self.shared[..] } else { &[] });
        let spare = |list: fn(&Lists) -> &List| others.iter().find_map(|lists| list(lists).spare());
        let warm = own.warm.front().or_else(|| spare(|lists| &lists.warm));
        warm.or(own.cold.front()).or_else(|| spare(|lists| &lists.cold))
    }

    /// Any sub-bag of a shared lane with a free slot, for when no new one can be had.
    pub(super) fn any(&self) -> Option<&'static SubBag> {
        self.shared.iter().find_map(|lists| lists.warm.front().or(lists.cold.front()))
    }

    pub(super) fn oldest_warm(&self) -> Option<&'static SubBag> {
        let shared = self.shared.iter().filter_map(|lists| lists.warm.oldest());
        shared.max_by_key(|sub_bag| sub_bag.warm.count()).or_else(|| self.next_private_warm())
    }

    /// There may be thousands of private lanes, so the search goes on from where it stopped.
    fn next_private_warm(&self) -> Option<&'static SubBag> {
        let from =
            |first: Option<&'static PrivateLane>| core::iter::successors(first, |lane| lane.older.get());
        let mut lanes = from(self.purged.get()).chain(from(self.private.get()));
        let (lane, sub_bag) = lanes.find_map(|lane| Some((lane, lane.lists.warm.oldest()?)))?;
        self.purged.set(Some(lane));
        Some(sub_bag)
    }
}
