//! The lists on which one class's sub-bags wait, by what they have to give.

use core::cell::Cell;

use super::private::PrivateLane;
use super::sub_bag::SubBag;

/// Threads in different lanes draw from different sub-bags, so they share no cache lines.
pub(crate) const LANES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Nowhere,
    Warm,
    /// Has free slots, but no warm ones.
    Cold,
    /// Has no addresses.
    Vacant,
}

#[derive(Default)]
pub(super) struct Links {
    next: Cell<Option<&'static SubBag>>,
    previous: Cell<Option<&'static SubBag>>,
}

/// A ring, held by its front.
#[derive(Clone, Copy, Default)]
pub(super) struct List(Option<&'static SubBag>);

impl List {
    /// The front stays, so that a lane uses one sub-bag up before it starts on the newest.
    fn insert(&mut self, sub_bag: &'static SubBag) {
        let front = *self.0.get_or_insert(sub_bag);
        let next = front.links.next.replace(Some(sub_bag)).unwrap_or(sub_bag);
        sub_bag.links.next.set(Some(next));
        sub_bag.links.previous.set(Some(front));
        next.links.previous.set(Some(sub_bag));
    }

    fn remove(&mut self, sub_bag: &'static SubBag) {
        let (Some(next), Some(previous)) = (sub_bag.links.next.take(), sub_bag.links.previous.take()) else {
            return;
        };
        if core::ptr::eq(next, sub_bag) {
            self.0 = None;
            return;
        }
        previous.links.next.set(Some(next));
        next.links.previous.set(Some(previous));
        self.0 = self.0.map(|front| if core::ptr::eq(front, sub_bag) { next } else { front });
    }

    fn oldest(self) -> Option<&'static SubBag> {
        self.0?.links.previous.get()
    }

    /// A sub-bag that its lane is not drawing from, and has mostly left.
    fn spare(self) -> Option<&'static SubBag> {
        let (front, oldest) = (self.0?, self.oldest()?);
        let (free, usable) = (oldest.free_count(), oldest.usable.get());
        (free == usable || !core::ptr::eq(front, oldest) && 2 * free >= usable).then_some(oldest)
    }
}

/// All zero bytes are an empty shelf.
pub(super) struct Shelf {
    warm: [List; LANES],
    cold: [List; LANES],
    vacant: List,
    /// The newest private lane.
    pub(super) private: Option<&'static PrivateLane>,
    /// The private lane that was purged last.
    purged: Option<&'static PrivateLane>,
}

impl Shelf {
    fn list(&mut self, place: Place, lane: usize) -> Option<&mut List> {
        let private = PrivateLane::numbered(lane);
        match place {
            Place::Nowhere => None,
            // SAFETY: a private lane's lists are part of its class's shelf, which is borrowed.
            Place::Warm | Place::Cold if private.is_some() => Some(unsafe { &mut *private?.list(place) }),
            Place::Warm => self.warm.get_mut(lane),
            Place::Cold => self.cold.get_mut(lane),
            Place::Vacant => Some(&mut self.vacant),
        }
    }

    /// Moves a sub-bag to the list that its state calls for, in `lane`.
    pub(super) fn file(&mut self, sub_bag: &'static SubBag, lane: usize) {
        let place = match (sub_bag.warm.count(), sub_bag.cold.count()) {
            _ if sub_bag.extent.get().pages.is_empty() => Place::Vacant,
            (0, 0) => Place::Nowhere,
            (0, _) => Place::Cold,
            _ => Place::Warm,
        };
        let old = (sub_bag.place.replace(place), sub_bag.lane.replace(lane));
        if old != (place, lane) {
            self.list(old.0, old.1).into_iter().for_each(|list| list.remove(sub_bag));
            self.list(place, lane).into_iter().for_each(|list| list.insert(sub_bag));
        }
    }

    /// The sub-bag that `lane` should draw from. Memory that is resident comes first.
    pub(super) fn best_for(&self, lane: usize) -> Option<&'static SubBag> {
        if let Some(private) = PrivateLane::numbered(lane) {
            // SAFETY: as in `list`.
            return unsafe { (*private.list(Place::Warm)).0.or((*private.list(Place::Cold)).0) };
        }
        [&self.warm, &self.cold]
            .into_iter()
            .find_map(|lists| lists[lane % LANES].0.or_else(|| lists.iter().find_map(|list| list.spare())))
    }

    /// Any sub-bag with a free slot, for when no new one can be had.
    pub(super) fn any(&self) -> Option<&'static SubBag> {
        self.warm.iter().chain(&self.cold).find_map(|list| list.0)
    }

    pub(super) fn oldest_warm(&mut self) -> Option<&'static SubBag> {
        let shared = self.warm.iter().filter_map(|list| list.oldest());
        shared.max_by_key(|sub_bag| sub_bag.warm.count()).or_else(|| self.next_private_warm())
    }

    /// There may be thousands of private lanes, so the search goes on from where it stopped.
    fn next_private_warm(&mut self) -> Option<&'static SubBag> {
        let from =
            |first: Option<&'static PrivateLane>| core::iter::successors(first, |lane| lane.older.get());
        // SAFETY: as in `list`.
        let oldest = |lane: &'static PrivateLane| Some((lane, unsafe { *lane.list(Place::Warm) }.oldest()?));
        let (lane, sub_bag) = from(self.purged).chain(from(self.private)).find_map(oldest)?;
        self.purged = Some(lane);
        Some(sub_bag)
    }

    pub(super) fn vacant(&self) -> Option<&'static SubBag> {
        self.vacant.0
    }
}
