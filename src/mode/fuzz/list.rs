//! A list of slots, linked through their metadata. A slot is in at most one.

use super::chunk::Record;

#[derive(Default)]
pub(super) struct List {
    first: Option<&'static Record>,
    last: Option<&'static Record>,
    pub(super) len: usize,
    /// The sum of the slots' [weights](Record::weight).
    pub(super) bytes: usize,
}

impl List {
    #[inline(always)]
    pub(super) fn first(&self) -> Option<&'static Record> {
        self.first
    }

    #[inline(always)]
    pub(super) fn last(&self) -> Option<&'static Record> {
        self.last
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Record> + use<> {
        core::iter::successors(self.first, |slot| slot.after.get())
    }

    #[inline(always)]
    pub(super) fn push_first(&mut self, slot: &'static Record) {
        self.insert(None, slot, self.first);
    }

    #[inline(always)]
    pub(super) fn push_last(&mut self, slot: &'static Record) {
        self.insert(self.last, slot, None);
    }

    #[inline(always)]
    fn insert(
        &mut self,
        before: Option<&'static Record>,
        slot: &'static Record,
        after: Option<&'static Record>,
    ) {
        self.join(before, Some(slot));
        self.join(Some(slot), after);
        self.len += 1;
        self.bytes += slot.weight();
    }

    /// The slot is in this list.
    #[inline(always)]
    pub(super) fn remove(&mut self, slot: &'static Record) {
        self.join(slot.before.get(), slot.after.get());
        self.len -= 1;
        self.bytes -= slot.weight();
    }

    #[inline(always)]
    fn join(&mut self, before: Option<&'static Record>, after: Option<&'static Record>) {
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
