//! A bin for a context that has allocated little: a few slots, and no memory of its own around them.
//!
//! A free tells it nothing. It reads its slots' words instead, so any thread may free them.

use super::Typed;
use super::fresh::{Reuse, occupy};
use crate::block::Request;
use crate::config::Class;
use crate::home::slab::bag::{FreeSlot, Patrol, Slot, Spot, Vacated};
use crate::report::{Failure, Violation};
use crate::secret::Random;

/// It keeps at most this many slots, and this many bytes of them.
const MOST_SLOTS: usize = 16;
const MOST_BYTES: usize = 16 << 10;

/// A slot is reused only if it can be chosen from this many, or from its class's number if that is less.
const CANDIDATES: usize = 4;

/// A freed slot sits out this many of the bin's allocations, unless its class has no delay.
const DELAY: usize = 2;

/// It is outgrown once it has had this many blocks and bytes that it had no room to keep.
const MOST_SPILLED: (usize, usize) = (4, 32 << 10);

/// One in this many allocations also patrols the class's spent slots.
const PATROL_EVERY: u32 = 16;

/// A set of indices into `starts`.
type Members = u16;

/// All zero bytes are an empty bin.
#[repr(C)]
pub(super) struct SmallBin {
    uses: u32,
    spilled: u16,
    count: u16,
    /// The slots known to be free now, and those that were at each of the last allocations.
    free: Members,
    seen_free: [Members; DELAY],
    patrol: Patrol,
    starts: [usize; MOST_SLOTS],
}

fn indices(mut members: Members) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = (members != 0).then(|| members.trailing_zeros() as usize);
        members &= members.wrapping_sub(1);
        index
    })
}

/// How many slots a bin of this class may keep: none, if too few to reuse any.
fn room(class: &Class) -> usize {
    let room = (MOST_BYTES / class.slot()).min(MOST_SLOTS);
    if room > CANDIDATES + DELAY { room } else { 0 }
}

impl SmallBin {
    pub(super) fn is_outgrown(&self, class: &Class, most_uses: usize) -> bool {
        let spilled = usize::from(self.spilled);
        self.uses as usize >= most_uses
            || spilled >= MOST_SPILLED.0 && spilled * class.slot() >= MOST_SPILLED.1
    }

    fn slot(&self, typed: &Typed, index: usize) -> Option<Slot> {
        let start = self.starts.get(index).copied().filter(|&start| start != 0)?;
        Spot::at(typed.bags.space, start)?.slot()
    }

    fn find_free(&mut self, typed: &Typed, class: &'static Class) {
        let all = ((1u32 << self.count) - 1) as Members;
        for index in indices(all & !self.free) {
            if self.slot(typed, index).is_some_and(|slot| typed.bags.ops(class).is_vacated(slot)) {
                self.free |= 1 << index;
            }
        }
    }

    /// Takes one of the slots that are known to be free.
    fn take(&mut self, typed: &Typed, index: usize) -> Option<FreeSlot> {
        let slot = self.slot(typed, index).filter(|_| self.free >> index & 1 != 0)?;
        self.mark_taken(index);
        // SAFETY: whoever freed the slot left it to this bin, which has just struck it from its free ones.
        super::release(unsafe { Vacated::assume(slot) })
    }

    fn mark_taken(&mut self, index: usize) {
        self.free &= !(1 << index);
        self.seen_free = self.seen_free.map(|seen| seen & self.free);
    }

    /// # Safety
    /// The class is the bin's, and was chosen for the request.
    pub(super) unsafe fn allocate(
        &mut self,
        typed: &Typed,
        class: &'static Class,
        request: Request,
        random: &mut Random,
    ) -> Result<usize, Failure> {
        if self.uses.is_multiple_of(PATROL_EVERY) {
            typed.bags.patrol_free(class)?;
        }
        self.find_free(typed, class);
        self.patrol(typed, class, class.neighbours.into())?;
        self.uses += 1;
        let ripe = if class.delay == 0 { self.free } else { self.seen_free[DELAY - 1] };
        self.seen_free.rotate_right(1);
        self.seen_free[0] = self.free;

        let choices = ripe.count_ones() as usize;
        if choices >= CANDIDATES.min(class.candidates.into())
            && let Some(index) = indices(ripe).nth(random.below(choices))
            && let Some(slot) = self.take(typed, index)
        {
            // SAFETY: passed on to the caller.
            return Ok(unsafe { occupy(typed.bags, class, slot, request, random) }?);
        }
        let place =
            self.starts.get_mut(usize::from(self.count)).filter(|_| usize::from(self.count) < room(class));
        let reuse = if place.is_some() { Reuse::ByItsBin } else { Reuse::Never };
        // SAFETY: passed on to the caller.
        let (slot, address) = unsafe { typed.fresh.allocate(typed.bags, class, reuse, request, random) }?;
        match place {
            Some(place) => (*place, self.count) = (slot.start(), self.count + 1),
            None => self.spilled = self.spilled.saturating_add(1),
        }
        Ok(address)
    }

    /// Checks the next `count` free slots in full.
    fn patrol(&mut self, typed: &Typed, class: &'static Class, count: usize) -> Result<(), Violation> {
        let mut free = indices(self.free).filter_map(|index| self.slot(typed, index));
        let Some(first) = free.next() else { return Ok(()) };
        let mut slots = [first; MOST_SLOTS];
        let len = 1 + slots[1..].iter_mut().zip(free).map(|(place, slot)| *place = slot).count();
        let (ops, slots) = (typed.bags.ops(class), slots.get(..len).unwrap_or_default());
        let Some(suspect) = self.patrol.tend(ops, slots, count, class.slot()) else { return Ok(()) };
        let index = self.starts.iter().position(|&start| start == suspect.start());
        ops.check_or_retire(suspect)
            .inspect_err(|_| index.into_iter().for_each(|index| self.mark_taken(index)))
    }

    /// Checks all its free slots.
    pub(super) fn tend(&mut self, typed: &Typed, class: &'static Class) -> Result<(), Violation> {
        self.find_free(typed, class);
        self.patrol(typed, class, MOST_SLOTS)
    }

    /// For an outgrown bin: spends its free slots, and returns whether it has none left at all.
    pub(super) fn wind_down(&mut self, typed: &Typed, class: &'static Class) -> bool {
        self.find_free(typed, class);
        for index in indices(self.free) {
            typed.give_back(class, self.take(typed, index));
            self.starts[index % MOST_SLOTS] = 0;
        }
        self.starts.iter().take(self.count.into()).all(|&start| start == 0)
    }
}
