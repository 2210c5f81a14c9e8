//! Slots of other threads' bins wait out their delay here, and then go home to their lanes in a batch.

use super::Typed;
use crate::config::Class;
use crate::home::slab::bag::{self, OutOfMemory, Patrol, Slot, Vacated};
use crate::report::Violation;

/// One turn of the patrol reads this much of so many slots.
const SPAN: usize = 512;
const SLOTS: usize = 4;

/// Slots of one class, oldest first. All zero bytes are an empty queue.
pub(super) struct RemoteQueue {
    /// Null, or room for the class's delay and one batch, of which the first `len` are valid.
    slots: *mut Vacated,
    len: usize,
    patrol: Patrol,
}

// SAFETY: the array belongs to the queue alone.
unsafe impl Send for RemoteQueue {}

impl RemoteQueue {
    /// # Safety
    /// The slot is of `class`, which is the same in every call.
    pub(super) unsafe fn post(&mut self, typed: &Typed, class: &'static Class, slot: Vacated) {
        let (delay, batch) = (usize::from(class.delay), usize::from(class.batch));
        if self.slots.is_null() {
            let Some(slots) = typed.bags.space.metadata_bytes((delay + batch) * size_of::<Vacated>()) else {
                return typed.give_back(class, bag::reopen(slot, OutOfMemory));
            };
            self.slots = slots as *mut Vacated;
        }
        debug_assert!(self.len < delay + batch);
        // SAFETY: the queue is never left full.
        unsafe { self.slots.add(self.len).write(slot) };
        self.len += 1;
        if self.len == delay + batch {
            // SAFETY: the oldest batch is read once, and the rest then moves over it.
            unsafe {
                typed.give_back(
                    class,
                    (0..batch).filter_map(|age| super::release(self.slots.add(age).read())),
                );
                self.slots.copy_from(self.slots.add(batch), delay);
            }
            self.len = delay;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Checks the next few slots. One that is damaged is retired.
    pub(super) fn patrol(&mut self, typed: &Typed, class: &'static Class) -> Result<(), Violation> {
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: the first `len` are valid, and a `Vacated` is a `Slot` inside.
        let slots = unsafe { core::slice::from_raw_parts_mut(self.slots.cast::<Slot>(), self.len) };
        let ops = typed.bags.ops(class);
        let Some(suspect) = self.patrol.tend(ops, slots, SLOTS, SPAN) else { return Ok(()) };
        ops.check_or_retire(suspect).inspect_err(|_| {
            let index = slots.iter().position(|&slot| slot == suspect);
            if let Some(from_it) = index.and_then(|index| slots.get_mut(index..)) {
                from_it.rotate_left(1);
                self.len -= 1;
            }
        })
    }
}
