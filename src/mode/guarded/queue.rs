//! Slots that are not live, in the order in which they were freed.

use super::slot::Slot;

#[derive(Default)]
pub(super) struct Queue {
    first: Option<&'static Slot>,
    last: Option<&'static Slot>,
}

impl Queue {
    /// The slot is in no queue.
    pub(super) fn push(&mut self, slot: &'static Slot) {
        debug_assert!(!slot.is_live() && slot.next_freed.get().is_none());
        match self.last.replace(slot) {
            Some(last) => last.next_freed.set(Some(slot)),
            None => self.first = Some(slot),
        }
    }

    pub(super) fn pop(&mut self) -> Option<&'static Slot> {
        let slot = self.first?;
        self.first = slot.next_freed.take();
        self.last = self.first.and(self.last);
        Some(slot)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Slot> {
        core::iter::successors(self.first, |slot| slot.next_freed.get())
    }
}
