//! One class's lanes, and the choice of a sub-bag among them.

use core::cell::Cell;

use super::sub_bag::{LANES, Lane, List, Lists, PrivateLane, SubBag};

/// Picks one of a lane's lists.
pub(super) type Tier = fn(&Lists) -> &List;

pub(super) const WARM: Tier = |lists| &lists.warm;
pub(super) const OFFERED: Tier = |lists| &lists.offered;
const PINNED: Tier = |lists| &lists.pinned;
const COLD: Tier = |lists| &lists.cold;

/// In the order in which they are drawn from.
const TIERS: [Tier; 4] = [WARM, PINNED, OFFERED, COLD];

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
        sub_bag.move_to(match sub_bag.free_sets().map(|set| set.count()) {
            _ if sub_bag.extent.get().pages.is_empty() => Some(&self.vacant),
            _ if sub_bag.is_withdrawn.get() => None,
            [0, 0, 0, 0] => None,
            [0, 0, 0, _] => Some(&self.lists(lane).cold),
            [0, _, 0, _] => Some(&self.lists(lane).pinned),
            [0, ..] => Some(&self.lists(lane).offered),
            _ => Some(&self.lists(lane).warm),
        });
    }

    /// The sub-bag that `lane` should draw from. Memory that is resident comes first.
    pub(super) fn best_for(&'static self, lane: Lane) -> Option<&'static SubBag> {
        let (own, others) =
            (self.lists(lane), if let Lane::Shared(_) = lane { &self.shared[..] } else { &[] });
        let best =
            |tier: Tier| tier(own).front().or_else(|| others.iter().find_map(|lists| tier(lists).spare()));
        TIERS.into_iter().find_map(best)
    }

    /// Any sub-bag of a shared lane with a free slot, for when no new one can be had.
    pub(super) fn any(&self) -> Option<&'static SubBag> {
        self.shared.iter().find_map(|lists| TIERS.iter().find_map(|tier| tier(lists).front()))
    }

    /// The sub-bag in `tier` whose pages should go first.
    pub(super) fn to_release(&self, tier: Tier) -> Option<&'static SubBag> {
        let shared = self.shared.iter().filter_map(|lists| tier(lists).to_release());
        shared.max_by_key(|sub_bag| sub_bag.warm.count()).or_else(|| self.next_private(tier))
    }

    /// There may be thousands of private lanes, so the search goes on from where it stopped.
    fn next_private(&self, tier: Tier) -> Option<&'static SubBag> {
        let from =
            |first: Option<&'static PrivateLane>| core::iter::successors(first, |lane| lane.older.get());
        let mut lanes = from(self.purged.get()).chain(from(self.private.get()));
        let (lane, sub_bag) = lanes.find_map(|lane| Some((lane, tier(&lane.lists).to_release()?)))?;
        self.purged.set(Some(lane));
        Some(sub_bag)
    }
}
