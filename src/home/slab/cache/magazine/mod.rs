//! The free slots of one class that are next in line, in one array:
//!
//! ```text
//! | candidates | delay ring | spares ...  |
//! 0                       floor    top  ceiling
//! ```
//!
//! An allocation takes a random candidate and puts the newest spare in its place. A free puts its
//! slot in the ring, whose oldest slot becomes a spare. So both parts are always full.

mod inspect;
mod supply;

pub(super) use supply::Supply;

use super::Turn;
use crate::block::{Claim, Request};
use crate::home::slab::bag::{self, FreeSlot, Patrol, Slot, SlotOps, Vacated, Wait};
use crate::secret::{Dice, Random};
use crate::space::Entry;
use crate::sys::arch::{self, Cpu};

/// All zero bytes are an empty magazine. It does not store its class: whoever holds it passes the same each time.
#[repr(C)]
pub(super) struct Magazine {
    /// Null, or room for `ceiling` slots. Of the first `top`, the ring's are `Vacated` and the others `FreeSlot`.
    slots: *mut Slot,
    candidates: u16,
    top: u16,
    /// Both are zero while the magazine is empty, so that it can neither give nor take.
    floor: u16,
    ceiling: u16,
    /// The place of the ring's oldest slot.
    oldest: u16,
    /// How far ahead of a free, in 16-byte units, the next frees are likely to fall.
    lookahead: i16,
    /// Of the candidates and the ring, by allocations.
    patrol: Patrol,
    /// Of all the slots, and of the ring alone, by housekeeping.
    slow_patrols: [Patrol; 2],
    /// The low bits of the mean address of the batch that was flushed last.
    flushed_near: u32,
    /// The number of spares that the last refill asked for.
    batch: u8,
    /// A quick check failed, and the slow path has yet to find out why.
    suspect: bool,
}

// SAFETY: the array belongs to the magazine alone.
unsafe impl Send for Magazine {}

/// The default wait: a freed slot takes the place of the ring's oldest. Under `delay=0` there is no ring.
struct Delay<'a>(Option<&'a mut Vacated>);

impl Wait for Delay<'_> {
    #[inline(always)]
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        Some(match self.0 {
            Some(oldest) => core::mem::replace(oldest, slot),
            None => slot,
        })
    }
}

impl Magazine {
    // SAFETY: every field is a number or a pointer.
    pub(super) const EMPTY: Self = unsafe { core::mem::zeroed() };

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.ceiling == 0
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.top < self.ceiling
    }

    /// Checks the slot that is next to leave the ring, if it is narrow.
    #[inline(always)]
    pub(super) fn oldest_looks_clean<C: Cpu>(&self, ops: SlotOps<C>) -> bool {
        let is_checked = ops.is_narrow() && ops.wipes() && self.oldest < self.floor;
        // SAFETY: the slots below `floor` are valid.
        !is_checked || ops.part_is_clean(unsafe { *self.place(self.oldest.into()) }, 0, 0)
    }

    fn held(&self) -> &[Slot] {
        if self.is_empty() {
            return &[];
        }
        // SAFETY: the first `top` slots are valid.
        unsafe { core::slice::from_raw_parts(self.slots, self.top.into()) }
    }

    /// Where the array has its slot number `index`, as a `Slot`, `Vacated` or `FreeSlot`.
    #[inline(always)]
    fn place<T>(&self, index: usize) -> *mut T {
        const { assert!(size_of::<T>() == size_of::<Slot>()) };
        debug_assert!(index < usize::from(self.ceiling));
        self.slots.wrapping_add(index).cast()
    }

    /// Checks the chosen slot, and takes one allocation's share of the patrol. There is a spare.
    #[inline(always)]
    fn passes_checks<C: Cpu>(&mut self, ops: SlotOps<C>, chosen: Slot, request: Request) -> bool {
        debug_assert!(self.top > self.floor);
        if ops.is_plain() && ops.is_narrow() {
            let (now, next) = self.patrol.step_by_pair(self.floor.into());
            // SAFETY: both indices are below `floor`, and there is a spare above that.
            let ([one, other], soon): ([Slot; 2], [Slot; 2]) =
                unsafe { (*self.place::<Slot>(now).cast(), *self.place::<Slot>(next).cast()) };
            for slot in soon {
                ops.prefetch_at(slot, 0);
            }
            return ops.narrow_are_zero([chosen, one, other]);
        }
        // It arrives while the patrol runs.
        ops.prefetch_stripe(chosen, 0);
        // SAFETY: these slots are valid, and the patrol is no part of the array.
        let waiting = unsafe { core::slice::from_raw_parts(self.slots, self.floor.into()) };
        self.patrol.step(ops, waiting) && ops.is_fit_for_reuse(chosen, request)
    }

    /// The quick way: allocates, unless the turn is over, there is no spare or a slot is suspect.
    ///
    /// # Safety
    /// `ops` is of the magazine's class, which was chosen for the request.
    #[inline(always)]
    pub(super) unsafe fn try_allocate<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        request: Request,
        turn: &mut Turn,
        ahead: Option<&mut Dice>,
    ) -> Option<usize> {
        turn.allows_quick().then_some(())?;
        // SAFETY: passed on to the caller.
        let address = unsafe {
            // The compiler then makes one copy for narrow slots, and one for wide ones.
            match ops.if_narrow() {
                Some(narrow) => self.draw(narrow, request, &mut turn.random, ahead),
                None => self.draw(ops, request, &mut turn.random, ahead),
            }
        }?;
        turn.count_quick();
        Some(address)
    }

    /// Puts a block in a random candidate. Dice that were rolled `ahead` choose it, and are rolled anew.
    ///
    /// # Safety
    /// As for [`Self::try_allocate`].
    #[inline(always)]
    unsafe fn draw<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        request: Request,
        random: &mut Random,
        mut ahead: Option<&mut Dice>,
    ) -> Option<usize> {
        let (top, candidates) = (self.top, self.candidates.into());
        (top > self.floor).then_some(())?;
        let (rolled, offset) = random.roll();
        let dice = ahead.as_deref_mut().map_or(rolled, |ahead| core::mem::replace(ahead, rolled));
        let place = self.place::<FreeSlot>(dice.below(candidates));
        // SAFETY: the candidates are valid.
        if !self.passes_checks(ops, unsafe { (*place).slot() }, request) {
            self.suspect = true;
            return None;
        }
        self.top = top - 1;
        // SAFETY: the newest spare leaves the array's valid part, and takes the candidate's place.
        let (spare, chosen) = unsafe {
            let spare = self.place::<FreeSlot>(usize::from(top - 1)).read();
            (spare.slot(), place.replace(spare))
        };
        if ahead.is_some() {
            // A spare may have to come from memory, and a candidate from an outer cache.
            ops.prefetch_at(spare, 0);
            // SAFETY: the candidates are valid.
            ops.prefetch(unsafe { *self.place(rolled.below(candidates)) });
        } else {
            ops.prefetch(spare);
        }
        // SAFETY: passed on to the caller.
        Some(unsafe { ops.occupy(chosen, request, offset) })
    }

    /// The quick way: frees a block, unless there is no room or anything is amiss.
    ///
    /// # Safety
    /// `ops` is of the magazine's class. `entry` is what the map has for `address`, and has that class.
    #[inline(always)]
    pub(super) unsafe fn try_free<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
        then: impl Wait,
    ) -> Option<()> {
        self.has_room().then_some(())?;
        // SAFETY: passed on to the caller, and there is room.
        unsafe {
            let slot = match ops.if_narrow() {
                Some(narrow) => narrow.try_free(entry, address, claim),
                None => ops.try_free(entry, address, claim),
            }?;
            ops.prefetch_at(slot.slot(), self.lookahead as isize * 16);
            self.queue(slot, ops.is_plain() || ops.class.delay > 0, then);
        }
        Some(())
    }

    /// Puts a slot in the ring, and the one whose delay that ends among the spares, unless `then` keeps it.
    ///
    /// # Safety
    /// The slot is of the magazine's class, `has_ring` is true of that, and there [is room](Self::has_room).
    #[inline(always)]
    unsafe fn queue(&mut self, slot: Vacated, has_ring: bool, then: impl Wait) {
        debug_assert!(self.has_room() && has_ring == (self.candidates < self.floor));
        // SAFETY: `oldest` is in the ring, if there is one.
        let oldest = if has_ring { Some(unsafe { &mut *self.place(self.oldest.into()) }) } else { None };
        if let Some(spare) = bag::reopen(slot, (Delay(oldest), then)) {
            // SAFETY: there is room.
            unsafe { self.place::<FreeSlot>(self.top.into()).write(spare) };
            self.top += 1;
        }
        self.oldest += 1;
        if self.oldest >= self.floor {
            arch::unlikely();
            self.oldest = self.candidates;
        }
    }
}
