//! How slots pass between a magazine and its bag, in batches.
//!
//! A function here that takes a `Supply` must get that of the magazine's class. A shelf or a private magazine
//! sees to that: nothing else holds a magazine.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::Magazine;
use crate::block::Request;
use crate::config::Class;
use crate::home::slab::bag::{
    self, AfterDelay, Bags, FreeSlot, Lane, OutOfMemory, Slot, SlotOps, Vacated, Wait,
};
use crate::report::Failure;
use crate::secret::Random;

/// Where a magazine gets its slots.
#[derive(Clone, Copy)]
pub(in crate::home::slab::cache) struct Supply<'a> {
    pub(in crate::home::slab::cache) bags: &'a Bags,
    pub(in crate::home::slab::cache) class: &'static Class,
    pub(in crate::home::slab::cache) lane: Lane,
}

impl<'a> Supply<'a> {
    pub(in crate::home::slab::cache) fn after_delay(self) -> AfterDelay<'a> {
        AfterDelay(self.bags, self.class)
    }

    pub(super) fn ops(self) -> SlotOps {
        self.bags.ops(self.class)
    }

    /// Candidates and the ring are a fixed cost, so only some of the slots were `charged`.
    pub(in crate::home::slab::cache) fn give_back(
        self,
        slots: impl IntoIterator<Item = FreeSlot>,
        charged: usize,
    ) {
        self.bags.give_back(self.class, slots);
        self.bags.space.ledger.refund(charged * self.class.slot());
    }
}

impl Magazine {
    /// Allocates, with whatever refilling and reporting that takes.
    ///
    /// # Safety
    /// The class was chosen for the request.
    pub(in crate::home::slab::cache) unsafe fn allocate(
        &mut self,
        supply: Supply<'_>,
        request: Request,
        random: &mut Random,
    ) -> Result<usize, Failure> {
        loop {
            if self.suspect {
                self.investigate(supply)?;
            }
            if self.top <= self.floor {
                self.refill(supply)?;
            }
            // SAFETY: passed on to the caller.
            if let Some(address) = unsafe { self.draw(supply.ops(), request, random, None) } {
                return Ok(address);
            }
        }
    }

    /// Queues a vacated slot, with whatever flushing that takes.
    ///
    /// # Safety
    /// The slot is of the magazine's class.
    pub(in crate::home::slab::cache) unsafe fn accept(
        &mut self,
        supply: Supply<'_>,
        slot: Vacated,
        then: impl Wait,
    ) {
        if self.is_empty() && self.fill(supply, 0).is_none() {
            return supply.give_back(bag::reopen(slot, (OutOfMemory, supply.after_delay())), 1);
        }
        if !self.has_room() {
            let (floor, batch) = (usize::from(self.floor), usize::from(supply.class.batch));
            self.predict_frees(supply.class, floor..floor + batch);
            self.keep_spares(supply, batch);
        }
        // SAFETY: either branch above leaves room, and the caller vouches for the class.
        unsafe { self.queue(slot, supply.class.delay > 0, then) };
    }

    /// Programs often free in the order of allocation, or its reverse. Random choice hides that order
    /// from the processor's prefetcher, but not from the mean address of a batch.
    fn predict_frees(&mut self, class: &Class, flushed: Range<usize>) {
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
        debug_assert!(self.is_empty());
        let class = supply.class;
        self.slots = supply.bags.take_array(class)?;
        (self.candidates, self.oldest) = (class.candidates, class.candidates);
        (self.floor, self.ceiling) = (class.candidates + class.delay, class.most_cached());

        // Narrow slots are read even while blank, and a write after that would fault a second time.
        let wanted = usize::from(self.floor) + spares;
        if self.append(supply, wanted, class.narrow) < wanted {
            // SAFETY: no slot was freed into the ring, and all are forgotten next.
            supply.give_back(unsafe { self.take_out(0..self.top.into()) }, 0);
            self.forget(supply);
            return None;
        }
        Some(())
    }

    /// Adds up to `count` slots, as far as there is room, and returns how many it got.
    fn append(&mut self, supply: Supply<'_>, count: usize, soon: bool) -> usize {
        debug_assert!(!self.is_empty());
        let count = count.min((self.ceiling - self.top).into());
        let first = self.slots.wrapping_add(self.top.into()).cast::<MaybeUninit<FreeSlot>>();
        // SAFETY: the array has this much room above `top`.
        let room = unsafe { core::slice::from_raw_parts_mut(first, count) };
        let missing = supply.bags.take(supply.class, supply.lane, room, soon).min(count);
        if missing > 0 {
            room.rotate_left(missing);
        }
        self.top += (count - missing) as u16;
        count - missing
    }

    /// # Safety
    /// The places are valid and hold this type. The caller overwrites them, or lowers `top` below them.
    unsafe fn take_out<T>(&self, places: Range<usize>) -> impl Iterator<Item = T> {
        debug_assert!(places.is_empty() || places.end <= self.top.into());
        // SAFETY: passed on to the caller.
        places.map(|index| unsafe { self.place::<T>(index).read() })
    }

    /// Returns all but the newest `kept` spares to the bag.
    pub(in crate::home::slab::cache) fn keep_spares(&mut self, supply: Supply<'_>, kept: usize) {
        let floor = usize::from(self.floor);
        let Some(extra @ 1..) = usize::from(self.top).checked_sub(floor + kept) else { return };
        // SAFETY: spares are free slots. The newer ones then move down, and `top` follows.
        unsafe {
            supply.give_back(self.take_out(floor..floor + extra), extra);
            self.slots.add(floor).copy_from(self.slots.add(floor + extra), kept);
        }
        self.top -= extra as u16;
    }

    /// Fills the place of a slot that has been retired.
    pub(super) fn replace_retired(&mut self, supply: Supply<'_>, index: usize) {
        if self.top > self.floor {
            supply.bags.space.ledger.refund(supply.class.slot());
        } else if self.append(supply, 1, false) == 0 {
            return self.drain(supply);
        }
        self.top -= 1;
        // SAFETY: both places were valid. A free slot may wait in the ring too.
        unsafe { *self.place::<Slot>(index) = *self.place::<Slot>(self.top.into()) };
    }

    /// Returns every slot to the bag and so ends their delay, because memory has run out.
    pub(in crate::home::slab::cache) fn drain(&mut self, supply: Supply<'_>) {
        // SAFETY: the ring holds vacated slots, and is forgotten next.
        let ring = unsafe { self.take_out::<Vacated>(self.candidates.into()..self.floor.into()) };
        let ring = ring.filter_map(|slot| bag::reopen(slot, (OutOfMemory, supply.after_delay())));
        // SAFETY: the same goes for the candidates, which are free slots.
        let slots = unsafe { self.take_out::<FreeSlot>(0..self.candidates.into()) }.chain(ring);
        supply.give_back(slots.filter(|slot| !supply.ops().is_retired(slot.slot())), 0);
        self.keep_spares(supply, 0);
        self.forget(supply);
    }

    /// Empties a magazine whose slots have gone elsewhere.
    fn forget(&mut self, supply: Supply<'_>) {
        if !self.is_empty() {
            // SAFETY: the array came from this class's bag, and the pointer is dropped here.
            unsafe { supply.bags.recycle_array(supply.class, self.slots) };
        }
        *self = Self::EMPTY;
    }
}
