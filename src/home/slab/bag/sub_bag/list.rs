//! The lists on which a lane's sub-bags wait, by what they have to give.

use core::cell::Cell;

use super::SubBag;

#[derive(Default)]
pub(super) struct Links {
    /// The list that the sub-bag is on.
    list: Cell<Option<&'static List>>,
    next: Cell<Option<&'static SubBag>>,
    previous: Cell<Option<&'static SubBag>>,
}

/// A ring, held by its front. All zero bytes are an empty one.
#[derive(Default)]
pub(in super::super) struct List(Cell<Option<&'static SubBag>>);

#[derive(Default)]
pub(in super::super) struct Lists {
    pub(in super::super) warm: List,
    /// These have offered slots, but no warm ones.
    pub(in super::super) offered: List,
    /// These have neither, but pinned ones.
    pub(in super::super) pinned: List,
    /// These have only cold ones.
    pub(in super::super) cold: List,
}

impl SubBag {
    /// Leaves the list that it is on, unless that is `list`, and joins `list`.
    pub(in super::super) fn move_to(&'static self, list: Option<&'static List>) {
        let old = self.links.list.replace(list);
        if old.map(core::ptr::from_ref) == list.map(core::ptr::from_ref) {
            return;
        }
        if let Some(old) = old {
            old.remove(self);
        }
        if let Some(list) = list {
            list.insert(self);
        }
    }
}

impl List {
    pub(in super::super) fn front(&self) -> Option<&'static SubBag> {
        self.0.get()
    }

    /// The front stays, so that a lane uses one sub-bag up before it starts on the newest.
    fn insert(&self, sub_bag: &'static SubBag) {
        let front = self.front().unwrap_or(sub_bag);
        self.0.set(Some(front));
        let next = front.links.next.replace(Some(sub_bag)).unwrap_or(sub_bag);
        sub_bag.links.next.set(Some(next));
        sub_bag.links.previous.set(Some(front));
        next.links.previous.set(Some(sub_bag));
    }

    fn remove(&self, sub_bag: &'static SubBag) {
        let (Some(next), Some(previous)) = (sub_bag.links.next.take(), sub_bag.links.previous.take()) else {
            return;
        };
        if core::ptr::eq(next, sub_bag) {
            return self.0.set(None);
        }
        previous.links.next.set(Some(next));
        next.links.previous.set(Some(previous));
        if self.front().is_some_and(|front| core::ptr::eq(front, sub_bag)) {
            self.0.set(Some(next));
        }
    }

    fn oldest(&self) -> Option<&'static SubBag> {
        self.front()?.links.previous.get()
    }

    /// The emptiest of the oldest few. Its pages go back in the fewest calls, and its huge page stays whole.
    pub(in super::super) fn to_release(&self) -> Option<&'static SubBag> {
        const FEW: usize = 8;
        let oldest = core::iter::successors(self.oldest(), |sub_bag| sub_bag.links.previous.get()).take(FEW);
        oldest.min_by_key(|sub_bag| sub_bag.in_use() * 256 / sub_bag.slots)
    }

    /// A sub-bag that its lane is not drawing from, and has mostly left.
    pub(in super::super) fn spare(&self) -> Option<&'static SubBag> {
        let (front, oldest) = (self.front()?, self.oldest()?);
        let (free, usable) = (oldest.free_count(), oldest.usable.get());
        (free == usable || !core::ptr::eq(front, oldest) && 2 * free >= usable).then_some(oldest)
    }
}
