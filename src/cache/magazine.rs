//! The free slots of one class that a cache holds, in one array:
//!
//! ```text
//! | candidates | delay ring | spares ...  |
//! 0                       floor    top  ceiling
//! ```
//!
//! An allocation takes a random candidate and puts the newest spare in its place. A free puts its
//! slot in the ring, whose oldest slot becomes a spare. So both parts are always full.

use core::mem::MaybeUninit;

use crate::bag::{Bags, STRIPE, Slot, Warden};
use crate::block::Request;
use crate::config::Class;
use crate::report::{Failure, Violation};
use crate::secret::{Dice, Random};
use crate::sys::cpu::Cpu;

/// All zero bytes are an empty magazine. Every method must be given the same class.
#[repr(C, align(32))]
pub(super) struct Magazine {
    /// Null, or room for `ceiling` slots of which the first `top` are valid.
    slots: *mut Slot,
    top: u16,
    /// Both are zero while the magazine is empty, so that it can neither give nor take.
    floor: u16,
    ceiling: u16,
    /// The place of the ring's oldest slot.
    oldest: u16,
    /// Where the patrol stands, and the stripe that it checks on this lap.
    patrolled: u16,
    stripe: u16,
    /// How far ahead of a free, in 16-byte units, the next frees are likely to fall.
    lookahead: i16,
    /// The low bits of the mean address of the batch that was flushed last.
    flushed_near: u32,
    /// A quick check failed, and the slow path has yet to find out why.
    suspect: bool,
    /// Counts uses, for whoever owns the magazine.
    pub(super) uses: u8,
}

// SAFETY: the array belongs to the magazine alone.
unsafe impl Send for Magazine {}

impl Magazine {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.ceiling == 0
    }

    #[inline(always)]
    fn top(&self) -> usize {
        self.top as usize
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.top() < usize::from(self.ceiling)
    }

    fn held(&self) -> &[Slot] {
        // SAFETY: the first `top` slots are valid.
        if self.is_empty() { &[] } else { unsafe { core::slice::from_raw_parts(self.slots, self.top()) } }
    }

    /// Checks the next stripe in turn, among the candidates and the ring. The magazine is not empty.
    #[inline(always)]
    fn patrol_step<C: Cpu>(&mut self, warden: Warden<C>) -> bool {
        self.patrolled = if self.patrolled + 1 < self.floor { self.patrolled + 1 } else { 0 };
        if self.patrolled == 0 {
            self.stripe =
                if usize::from(self.stripe + 1) * STRIPE < warden.class.slot() { self.stripe + 1 } else { 0 };
        }
        // SAFETY: the index is below `floor`.
        warden.stripe_is_clean(
            unsafe { *self.slots.add(self.patrolled.into()) },
            usize::from(self.stripe) * STRIPE,
        )
    }

    /// One allocation's share of the patrol. Closures would not be compiled for the fast path's instructions.
    #[inline(always)]
    fn neighbours_are_clean<C: Cpu>(&mut self, warden: Warden<C>, chosen: Slot) -> bool {
        if warden.is_plain() {
            let now = usize::from(self.patrolled);
            self.patrolled = if now + 2 < usize::from(self.floor) { now + 2 } else { 0 } as u16;
            // SAFETY: the index is below `floor`, and there is a spare above that.
            let [one, other]: [Slot; 2] = unsafe { *self.slots.add(now).cast() };
            return warden.plain_are_clean([chosen, one, other]);
        }
        for _ in 0..warden.class.neighbours {
            if !self.patrol_step(warden) {
                return false;
            }
        }
        true
    }

    /// Allocates, unless there is no spare or a slot is suspect.
    #[inline(always)]
    pub(super) fn allocate<C: Cpu>(
        &mut self,
        warden: Warden<C>,
        request: Request,
        random: &mut Random,
    ) -> Option<usize> {
        // SAFETY: just checked.
        if self.has_spare() { unsafe { self.allocate_by(warden, request, random.roll()) } } else { None }
    }

    #[inline(always)]
    pub(super) fn has_spare(&self) -> bool {
        self.top > self.floor
    }

    /// Fetches what the next allocation will read, if it chooses by `which`.
    ///
    /// # Safety
    /// The magazine is not empty.
    #[inline(always)]
    pub(super) unsafe fn prefetch_next<C: Cpu>(&self, warden: Warden<C>, which: Dice) {
        let patrolled = usize::from(self.patrolled);
        // SAFETY: the candidates and the patrol's place lie below `floor`.
        let at = |index: usize| unsafe { *self.slots.add(index) };
        warden.prefetch(at(which.below(warden.class.candidates.into())));
        warden.prefetch_at(at(patrolled), 0);
        warden.prefetch_at(at((patrolled + 1).min(self.top() - 1)), 0);
    }

    /// # Safety
    /// The magazine [has a spare](Self::has_spare).
    #[inline(always)]
    pub(super) unsafe fn allocate_by<C: Cpu>(
        &mut self,
        warden: Warden<C>,
        request: Request,
        (which, offset): (Dice, Dice),
    ) -> Option<usize> {
        let (slots, top) = (self.slots, self.top());
        // SAFETY: the candidates lie below `floor`, and the newest spare below `top`.
        let (place, spare) =
            unsafe { (slots.add(which.below(warden.class.candidates.into())), slots.add(top - 1)) };
        // SAFETY: as above.
        let (chosen, spare) = unsafe { (*place, *spare) };
        if !self.neighbours_are_clean(warden, chosen)
            || !warden.is_plain() && !warden.is_fit_for_reuse(chosen, request)
        {
            self.suspect = true;
            return None;
        }
        self.top = top as u16 - 1;
        warden.prefetch(spare);
        // SAFETY: as above.
        unsafe { *place = spare };
        Some(warden.occupy(chosen, request, offset))
    }

    /// Queues a slot that has just been vacated.
    ///
    /// # Safety
    /// The magazine [has room](Self::has_room).
    #[inline(always)]
    pub(super) unsafe fn queue<C: Cpu>(&mut self, warden: Warden<C>, slot: Slot) {
        let class = warden.class;
        warden.prefetch_at(slot, self.lookahead as isize * 16);
        let (slots, top, oldest) = (self.slots, self.top(), self.oldest);
        self.top += 1;
        self.oldest = if oldest + 1 < self.floor { oldest + 1 } else { class.candidates };
        // SAFETY: `oldest` and `top` are below `ceiling`.
        unsafe {
            let place = slots.add(if !warden.is_plain() && class.delay == 0 { top } else { oldest.into() });
            place.cast::<MaybeUninit<Slot>>().copy_to(slots.add(top).cast(), 1);
            place.write(slot);
        }
    }

    /// Allocates, with whatever refilling and reporting that takes.
    pub(super) fn serve(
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
            if let Some(address) = self.allocate(supply.warden(), request, random) {
                return Ok(address);
            }
        }
    }

    /// Queues a vacated slot, with whatever flushing that takes.
    pub(super) fn accept(&mut self, supply: Supply<'_>, slot: Slot) {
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
        unsafe { self.queue(supply.warden(), slot) };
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

    /// Gets a batch of spares, or as many as there are.
    fn refill(&mut self, supply: Supply<'_>) -> Result<(), Failure> {
        let (ledger, slot, batch) =
            (&supply.bags.space.ledger, supply.class.slot(), usize::from(supply.class.batch));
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
        let ceiling = floor + 2 * u16::from(class.batch);
        if self.slots.is_null() {
            self.slots =
                supply.bags.space.metadata_bytes(usize::from(ceiling) * size_of::<Slot>())? as *mut Slot;
        }
        (self.floor, self.ceiling, self.oldest) = (floor, ceiling, class.candidates);

        // Narrow slots are read even while blank, and a write after that would fault a second time.
        let wanted = usize::from(floor) + spares;
        if self.append(supply, wanted, class.narrow) < wanted {
            supply.give_back(self.held(), 0);
            self.forget();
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

    fn forget(&mut self) {
        *self = Self { slots: self.slots, uses: self.uses, ..Self::EMPTY };
    }

    const EMPTY: Self = Self {
        slots: core::ptr::null_mut(),
        top: 0,
        floor: 0,
        ceiling: 0,
        oldest: 0,
        patrolled: 0,
        stripe: 0,
        lookahead: 0,
        flushed_near: 0,
        suspect: false,
        uses: 0,
    };

    /// Returns every slot to the bag.
    pub(super) fn drain(&mut self, supply: Supply<'_>) {
        if !self.is_empty() {
            supply.give_back(self.held(), self.top() - usize::from(self.floor));
            self.forget();
        }
    }

    /// Returns the spares to the bag.
    pub(super) fn drop_spares(&mut self, supply: Supply<'_>) {
        if let Some(spares @ [_, ..]) = self.held().get(self.floor.into()..) {
            supply.give_back(spares, spares.len());
            self.top = self.floor;
        }
    }

    /// Empties this magazine into `heir`, so that no slot's delay is cut short.
    pub(super) fn bequeath(&mut self, supply: Supply<'_>, heir: &mut Self) {
        if heir.is_empty() {
            return core::mem::swap(self, heir);
        }
        let (first, delay) = (usize::from(supply.class.candidates), usize::from(supply.class.delay));
        if !self.is_empty() {
            for age in 0..delay {
                let mine = first + (usize::from(self.oldest) - first + age) % delay;
                let theirs = first + (usize::from(heir.oldest) - first + age) % delay;
                // SAFETY: both places are in their rings. The heir's slots leave as if that many frees had come.
                unsafe { self.slots.add(mine).swap(heir.slots.add(theirs)) };
            }
        }
        self.drain(supply);
    }

    /// Checks `steps` stripes, the spares' too, for a class that may not be allocating any more.
    pub(super) fn patrol(&mut self, supply: Supply<'_>, visit: usize, steps: usize) -> Result<(), Violation> {
        let (held, stripes) = (self.held(), supply.class.slot().div_ceil(STRIPE));
        let steps = steps.min(held.len());
        let Some(lap) = (visit * steps).checked_div(held.len()) else { return Ok(()) };
        let on_lap = |lap: usize| held.iter().zip(core::iter::repeat(lap % stripes * STRIPE));
        let mut in_turn = on_lap(lap).skip(visit * steps % held.len()).chain(on_lap(lap + 1)).take(steps);
        if in_turn.all(|(&slot, from)| supply.warden().stripe_is_clean(slot, from)) {
            Ok(())
        } else {
            self.investigate(supply)
        }
    }

    /// Releases the pages inside the slots, which stay in place.
    pub(super) fn purge(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        if self.held().iter().all(|&slot| supply.warden().purge_slot(slot)) {
            Ok(())
        } else {
            self.investigate(supply)
        }
    }

    /// Checks every slot in full. The first that is damaged is retired, and the others go to the bag.
    #[cold]
    fn investigate(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        self.suspect = false;
        let held = self.held();
        for (index, &slot) in held.iter().enumerate() {
            if let Err(violation) = supply.warden().check_or_retire(slot) {
                supply.give_back(held.get(..index).unwrap_or_default(), self.top() - usize::from(self.floor));
                supply.give_back(held.get(index + 1..).unwrap_or_default(), 0);
                self.forget();
                return Err(violation);
            }
        }
        Ok(())
    }
}

/// Where a magazine gets its slots.
#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    pub(super) bags: &'a Bags,
    pub(super) class: &'static Class,
    pub(super) lane: usize,
}

impl Supply<'_> {
    fn warden(self) -> Warden {
        self.bags.warden(self.class)
    }

    /// Candidates and the ring are a fixed cost, so only some of the slots were `charged`.
    fn give_back(self, slots: &[Slot], charged: usize) {
        self.bags.give_back(self.class, slots);
        self.bags.space.ledger.refund(charged * self.class.slot());
    }
}
