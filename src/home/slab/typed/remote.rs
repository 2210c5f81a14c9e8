//! Slots of other threads' bins wait out their delay here, and then go home to their lanes in a batch.

use super::Typed;
use crate::config::Class;
use crate::home::slab::bag::Slot;
use crate::report::Violation;

/// About how much one turn of the patrol reads.
const PATROL_BYTES: usize = 512;

/// A ring of slots of one class. All zero bytes are an empty one.
pub(super) struct RemoteQueue {
    /// Null, or room for `capacity` slots, of which `len` from `oldest` on are valid.
    slots: *mut Slot,
    oldest: u32,
    len: u32,
    /// The age of the slot that the patrol checked last.
    patrolled: u32,
}

// SAFETY: the array belongs to the queue alone.
unsafe impl Send for RemoteQueue {}

/// Whole batches, so that the oldest batch never wraps round.
fn capacity(class: &Class) -> usize {
    (usize::from(class.delay) + usize::from(class.batch)).next_multiple_of(class.batch.into())
}

impl RemoteQueue {
    fn place(&self, class: &Class, age: usize) -> *mut Slot {
        debug_assert!(!self.slots.is_null() && age < capacity(class));
        self.slots.wrapping_add((self.oldest as usize + age) % capacity(class))
    }

    pub(super) fn post(&mut self, typed: &Typed, class: &'static Class, slot: Slot) {
        let (capacity, batch) = (capacity(class), usize::from(class.batch));
        if self.slots.is_null() {
            // No memory for a queue: better to skip the delay than to lose the slot.
            let Some(slots) = typed.bags.space.metadata_bytes(capacity * size_of::<Slot>()) else {
                return typed.give_back(class, &[slot]);
            };
            self.slots = slots as *mut Slot;
        }
        // SAFETY: the ring is never left full.
        unsafe { self.place(class, self.len as usize).write(slot) };
        self.len += 1;
        if self.len as usize == capacity {
            debug_assert!(self.oldest as usize + batch <= capacity);
            // SAFETY: the ring is full, and `oldest` is a multiple of `batch`.
            typed.give_back(class, unsafe { core::slice::from_raw_parts(self.place(class, 0), batch) });
            (self.oldest, self.len) =
                (((self.oldest as usize + batch) % capacity) as u32, self.len - batch as u32);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Checks the next few slots in full, unless they are big. One that is damaged is retired.
    pub(super) fn patrol(&mut self, typed: &Typed, class: &'static Class) -> Result<(), Violation> {
        let steps =
            if class.neighbours == 0 || !class.per_thread { 0 } else { PATROL_BYTES.div_ceil(class.slot()) };
        for _ in 0..steps.min(self.len as usize) {
            self.patrolled = (self.patrolled + 1) % self.len;
            let (place, newest) =
                (self.place(class, self.patrolled as usize), self.place(class, self.len as usize - 1));
            // SAFETY: both places are valid.
            unsafe {
                typed.bags.ops(class).check_or_retire(*place).inspect_err(|_| {
                    *place = *newest;
                    self.len -= 1;
                })?;
            }
        }
        Ok(())
    }
}
