//! A list of slots, linked through their metadata. A slot is in at most one.

use super::chunk::Slot;

#[derive(Default)]
pub(super) struct List {
    first: Option<&'static Slot>,
    last: Option<&'static Slot>,
    pub(super) len: usize,
    /// The sum of the slots' [weights](Slot::weight).
    pub(super) bytes: usize,
}

impl List {
    #[inline(always)]
    pub(super) fn first(&self) -> Option<&'static Slot> {
        self.first
    }

    #[inline(always)]
    pub(super) fn last(&self) -> Option<&'static Slot> {
        self.last
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        core::iter::successors(self.first, |slot| slot.after.get())
    }

    #[inline(always)]
    pub(super) fn push_first(&mut self, slot: &'static Slot) {
        self.insert(None, slot, self.first);
    }

    #[inline(always)]
    pub(super) fn push_last(&mut self, slot: &'static Slot) {
        self.insert(self.last, slot, None);
    }

    #[inline(always)]
    fn insert(&mut self, before: Option<&'static Slot>, slot: &'static Slot, after: Option<&'static Slot>) {
        self.join(before, Some(slot));
        self.join(Some(slot), after);
        self.len += 1;
        self.bytes += slot.weight();
    }

    /// The slot is in this list.
    #[inline(always)]
    pub(super) fn remove(&mut self, slot: &'static Slot) {
        let is_slot = |link: Option<&Slot>| link.is_some_and(|linked| core::ptr::eq(linked, slot));
        debug_assert!(is_slot(slot.before.get().map_or(self.first, |before| before.after.get())));
        self.join(slot.before.get(), slot.after.get());
        self.len -= 1;
        self.bytes -= slot.weight();
    }

    #[inline(always)]
    fn join(&mut self, before: Option<&'static Slot>, after: Option<&'static Slot>) {
        match before {
            Some(before) => before.after.set(after),
            None => self.first = after,
        }
        match after {
            Some(after) => after.before.set(before),
            None => self.last = before,
        }
    }
}
