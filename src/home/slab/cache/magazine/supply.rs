//! How slots pass between a magazine and its bag, in batches.

use core::mem::MaybeUninit;

use super::Magazine;
use crate::block::Request;
use crate::config::Class;
use crate::home::slab::bag::{Bags, Lane, Slot, SlotOps};
use crate::report::Failure;
use crate::secret::Random;

/// Where a magazine gets its slots.
#[derive(Clone, Copy)]
pub(in crate::home::slab::cache) struct Supply<'a> {
    pub(in crate::home::slab::cache) bags: &'a Bags,
    pub(in crate::home::slab::cache) class: &'static Class,
    pub(in crate::home::slab::cache) lane: Lane,
}

impl Supply<'_> {
    pub(super) fn ops(self) -> SlotOps {
        self.bags.ops(self.class)
    }

    /// Candidates and the ring are a fixed cost, so only some of the slots were `charged`.
    pub(super) fn give_back(self, slots: &[Slot], charged: usize) {
        self.bags.give_back(self.class, slots);
        self.bags.space.ledger.refund(charged * self.class.slot());
    }
}

impl Magazine {
    /// Allocates, with whatever refilling and reporting that takes.
    pub(in crate::home::slab::cache) fn serve(
        &mut self,
        supply: Supply<'_>,
        request: Request,
        random: &mut Random,
    ) -> Result<usize, Failure> {
        loop {
            if self.suspect {
                self.investigate(supply)?;
            }
            if self.top() <= usize::from(self.floor) {
                self.refill(supply)?;
            }
            if let Some(address) = self.allocate(supply.ops(), request, random, None) {
                return Ok(address);
            }
        }
    }

    /// Queues a vacated slot, with whatever flushing that takes.
    pub(in crate::home::slab::cache) fn accept(&mut self, supply: Supply<'_>, slot: Slot) {
        if self.is_empty() && self.fill(supply, 0).is_none() {
            // No memory for a queue: better to skip the delay than to lose the slot.
            return supply.give_back(&[slot], 1);
        }
        if !self.has_room() {
            let (floor, batch) = (usize::from(self.floor), usize::from(supply.class.batch));
            supply.give_back(self.held().get(floor..floor + batch).unwrap_or_default(), batch);
            self.follow_sweep(supply.class, floor..floor + batch);
            self.top -= batch as u16;
            // SAFETY: the spares were two batches, and the newer one moves down.
            unsafe { self.slots.add(floor).copy_from_nonoverlapping(self.slots.add(floor + batch), batch) };
        }
        // SAFETY: either branch above leaves room.
        unsafe { self.queue(supply.ops(), slot) };
    }

    /// Programs often free in the order of allocation, or its reverse. Random choice hides that order
    /// from the processor's prefetcher, but not from the mean address of a batch.
    fn follow_sweep(&mut self, class: &Class, flushed: core::ops::Range<usize>) {
        let flushed = self.held().get(flushed).unwrap_or_default();
        let mean = (flushed.iter().map(|slot| slot.start()).sum::<usize>() / flushed.len().max(1)) as u32;
        let progress = mean.wrapping_sub(core::mem::replace(&mut self.flushed_near, mean)) as i32;
        let reach = (usize::from(class.candidates) * class.slot() * 2 / 16).min(i16::MAX as usize) as i16;
        if progress.unsigned_abs() as usize <= 8 * usize::from(class.batch) * class.slot() {
            self.lookahead = reach * progress.signum() as i16;
        }
    }

    /// Gets a batch of spares, or as many as there are. Batches start small, for classes that see little use.
    fn refill(&mut self, supply: Supply<'_>) -> Result<(), Failure> {
        let (ledger, slot) = (&supply.bags.space.ledger, supply.class.slot());
        self.batch = (self.batch + 1).min(supply.class.batch);
        let batch = usize::from(self.batch);
        ledger.charge(batch * slot)?;
        let got = if self.is_empty() {
            self.fill(supply, batch).map_or(0, |()| batch)
        } else {
            self.append(supply, batch, true)
        };
        if got < batch {
            ledger.refund((batch - got) * slot);
        }
        ledger.note_peak();
        if got == 0 { Err(Failure::OutOfMemory) } else { Ok(()) }
    }

    /// Gives an empty magazine its candidates, its ring and some spares: all of them, or nothing.
    fn fill(&mut self, supply: Supply<'_>, spares: usize) -> Option<()> {
        let class = supply.class;
        let floor = class.candidates + class.delay;
        let ceiling = class.most_cached();
        self.slots = supply.bags.take_array(class, ceiling.into())?;
        (self.floor, self.ceiling, self.oldest) = (floor, ceiling, class.candidates);
        (self.slot_size, self.candidates) = (class.slot_size, class.candidates);
        self.plain_ceiling = if class.plain { ceiling } else { 0 };

        // Narrow slots are read even while blank, and a write after that would fault a second time.
        let wanted = usize::from(floor) + spares;
        if self.append(supply, wanted, class.narrow) < wanted {
            supply.give_back(self.held(), 0);
            self.forget(supply);
            return None;
        }
        Some(())
    }

    /// Adds up to `count` slots, for which there is room, and returns how many it got.
    fn append(&mut self, supply: Supply<'_>, count: usize, soon: bool) -> usize {
        // SAFETY: the caller knows that the array has this much room above `top`.
        let room = unsafe {
            core::slice::from_raw_parts_mut(self.slots.add(self.top()).cast::<MaybeUninit<Slot>>(), count)
        };
        let missing = supply.bags.take(supply.class, supply.lane, room, soon).min(count);
        if missing > 0 {
            room.rotate_left(missing);
        }
        self.top += (count - missing) as u16;
        count - missing
    }

    /// Returns every slot to the bag.
    pub(in crate::home::slab::cache) fn drain(&mut self, supply: Supply<'_>) {
        if !self.is_empty() {
            supply.give_back(self.held(), self.top() - usize::from(self.floor));
            self.forget(supply);
        }
    }

    /// Returns the spares to the bag.
    pub(in crate::home::slab::cache) fn drop_spares(&mut self, supply: Supply<'_>) {
        if let Some(spares @ [_, ..]) = self.held().get(self.floor.into()..) {
            supply.give_back(spares, spares.len());
            self.top = self.floor;
        }
    }

    /// Empties this magazine, and queues in `heir` the freed slots whose delay is not over.
    pub(in crate::home::slab::cache) fn bequeath(&mut self, supply: Supply<'_>, heir: &mut Self) {
        if heir.is_empty() {
            return core::mem::swap(self, heir);
        }
        let (first, floor, oldest) = (supply.class.candidates, self.floor, self.oldest);
        let waiting = (if self.lapped { oldest } else { floor }..floor).chain(first..oldest.min(floor));
        for index in waiting {
            // SAFETY: both places are in their rings, which are not empty.
            unsafe { self.slots.add(index.into()).swap(heir.slots.add(heir.oldest.into())) };
            heir.advance_ring();
        }
        self.drain(supply);
    }
}
