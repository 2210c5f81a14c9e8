//! The free slots of one class that a cache holds, in one array:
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

use core::mem::MaybeUninit;

pub(super) use supply::Supply;

use crate::block::{Claim, Request};
use crate::config::SlotSize;
use crate::home::slab::bag::{STRIPE, Slot, SlotOps};
use crate::secret::{Dice, Random};
use crate::space::Entry;
use crate::sys::arch::{self, Cpu};

/// All zero bytes are an empty magazine. Every method must be given the same class.
#[repr(C)]
pub(super) struct Magazine {
    /// Null, or room for `ceiling` slots of which the first `top` are valid.
    slots: *mut Slot,
    /// Copies from the class, so that the plain path reads one cache line for both.
    slot_size: SlotSize,
    candidates: u16,
    /// `ceiling` if the class is plain, or else zero.
    plain_ceiling: u16,
    top: u16,
    /// Both are zero while the magazine is empty, so that it can neither give nor take.
    floor: u16,
    ceiling: u16,
    /// The place of the ring's oldest slot.
    oldest: u16,
    /// Where the patrol stands, and the stripe that it checks on this lap.
    patrolled: u16,
    stripe: u16,
    /// Where in the ring the patrol of other buckets stands.
    ring_patrolled: u16,
    /// How far ahead of a free, in 16-byte units, the next frees are likely to fall.
    lookahead: i16,
    /// The low bits of the mean address of the batch that was flushed last.
    flushed_near: u32,
    /// The number of spares that the last refill asked for.
    batch: u8,
    /// The ring has been round once, so none of the slots that first filled it is left.
    lapped: bool,
    /// A quick check failed, and the slow path has yet to find out why.
    suspect: bool,
    /// Counts uses, for whoever owns the magazine.
    pub(super) uses: u16,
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
    fn has_room(&self) -> bool {
        self.top() < usize::from(self.ceiling)
    }

    fn held(&self) -> &[Slot] {
        // SAFETY: the first `top` slots are valid.
        if self.is_empty() { &[] } else { unsafe { core::slice::from_raw_parts(self.slots, self.top()) } }
    }

    #[inline(always)]
    fn candidate(&self, dice: Dice) -> *mut Slot {
        self.slots.wrapping_add(dice.below(self.candidates.into()))
    }

    /// Checks the next stripe in turn, among the candidates and the ring. The magazine is not empty.
    #[inline(always)]
    fn patrol_step<C: Cpu>(&mut self, ops: SlotOps<C>) -> bool {
        self.patrolled = if self.patrolled + 1 < self.floor { self.patrolled + 1 } else { 0 };
        if self.patrolled == 0 {
            self.stripe =
                if usize::from(self.stripe + 1) * STRIPE < ops.class.slot() { self.stripe + 1 } else { 0 };
        }
        // SAFETY: the index is below `floor`.
        ops.stripe_is_clean(
            unsafe { *self.slots.add(self.patrolled.into()) },
            usize::from(self.stripe) * STRIPE,
        )
    }

    /// One allocation's share of the patrol. Closures would not be compiled for the fast path's instructions.
    #[inline(always)]
    fn neighbours_are_clean<C: Cpu>(&mut self, ops: SlotOps<C>, chosen: Slot) -> bool {
        if ops.is_plain() {
            let now = usize::from(self.patrolled);
            self.patrolled = if now + 2 < usize::from(self.floor) { now + 2 } else { 0 } as u16;
            // SAFETY: both indices are below `floor`, and there is a spare above that.
            let ([one, other], soon): ([Slot; 2], [Slot; 2]) =
                unsafe { (*self.slots.add(now).cast(), *self.slots.add(self.patrolled.into()).cast()) };
            for slot in soon {
                ops.prefetch_at(slot, 0);
            }
            return ops.plain_are_clean([chosen, one, other]);
        }
        for _ in 0..ops.class.neighbours {
            if !self.patrol_step(ops) {
                return false;
            }
            let soon = (self.patrolled + u16::from(ops.class.neighbours)).min(self.floor - 1);
            // SAFETY: the index is below `floor`.
            ops.prefetch_stripe(unsafe { *self.slots.add(soon.into()) }, usize::from(self.stripe) * STRIPE);
        }
        true
    }

    /// [Allocates](Self::allocate) in the least code.
    ///
    /// # Safety
    /// The class is plain, and the request is not over-aligned.
    #[inline(always)]
    pub(super) unsafe fn allocate_plain<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        request: Request,
        random: &mut Random,
        ahead: Option<&mut Dice>,
    ) -> Option<usize> {
        // SAFETY: passed on to the caller. An empty magazine has no slot size, but it does not use the ops.
        self.allocate(unsafe { ops.assume_plain(self.slot_size) }, request, random, ahead)
    }

    /// [Allocates](Self::allocate) in code for narrow slots, or for wide ones.
    #[inline(always)]
    pub(super) fn allocate_any<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        request: Request,
        random: &mut Random,
        ahead: Option<&mut Dice>,
    ) -> Option<usize> {
        match ops.if_narrow() {
            Some(narrow) => self.allocate(narrow, request, random, ahead),
            None => self.allocate(ops, request, random, ahead),
        }
    }

    /// Allocates, unless there is no spare or a slot is suspect.
    ///
    /// Dice that were rolled `ahead` choose the slot and are rolled anew, so that the next one can be fetched.
    #[inline(always)]
    fn allocate<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        request: Request,
        random: &mut Random,
        mut ahead: Option<&mut Dice>,
    ) -> Option<usize> {
        // The general path runs after the plain one has given up, and must not patrol on past its find.
        let top = self.top;
        if top <= self.floor || !ops.is_plain() && self.suspect {
            return None;
        }
        let (rolled, offset) = random.roll();
        let place =
            self.candidate(ahead.as_deref_mut().map_or(rolled, |ahead| core::mem::replace(ahead, rolled)));
        // SAFETY: the candidates lie below `floor`.
        let chosen = unsafe { *place };
        if !ops.is_plain() {
            // It arrives while the patrol runs.
            ops.prefetch_stripe(chosen, 0);
        }
        if !self.neighbours_are_clean(ops, chosen)
            || !ops.is_plain() && !ops.is_fit_for_reuse(chosen, request)
        {
            self.suspect = true;
            return None;
        }
        // SAFETY: a candidate is free and this magazine's, and every method is given the same class.
        let address = unsafe { ops.occupy(chosen, request, offset) };
        self.top = top - 1;
        // SAFETY: as above, and the newest spare was below `top`.
        let spare = unsafe {
            *place = *self.slots.add(usize::from(top - 1));
            *place
        };
        if ahead.is_some() {
            // A spare may have to come from memory, and a candidate from an outer cache.
            ops.prefetch_at(spare, 0);
            // SAFETY: the candidates lie below `floor`.
            ops.prefetch(unsafe { *self.candidate(rolled) });
        } else {
            ops.prefetch(spare);
        }
        Some(address)
    }

    #[inline(always)]
    fn advance_ring(&mut self) {
        self.oldest += 1;
        if self.oldest >= self.floor {
            arch::unlikely();
            (self.oldest, self.lapped) = (self.candidates, true);
        }
    }

    /// Frees a block of a plain class, unless there is no room or anything is amiss.
    #[inline(always)]
    pub(super) fn free_plain<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        (self.top < self.plain_ceiling).then_some(())?;
        // SAFETY: the class is plain, and there is room.
        unsafe { self.take_back(ops.assume_plain(self.slot_size), entry, address, claim) }
    }

    /// The same for any class.
    #[inline(always)]
    pub(super) fn free<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        self.has_room().then_some(())?;
        // SAFETY: just checked.
        unsafe {
            match ops.if_narrow() {
                Some(narrow) => self.take_back(narrow, entry, address, claim),
                None => self.take_back(ops, entry, address, claim),
            }
        }
    }

    /// # Safety
    /// The magazine [has room](Self::has_room).
    #[inline(always)]
    unsafe fn take_back<C: Cpu>(
        &mut self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let live = ops.judge(entry, address, claim)?;
        (ops.is_intact(live) && ops.vacate(live)).then_some(())?;
        // SAFETY: passed on to the caller.
        unsafe { self.queue(ops, live.slot) };
        Some(())
    }

    /// Queues a slot that has just been vacated.
    ///
    /// # Safety
    /// The magazine [has room](Self::has_room).
    #[inline(always)]
    unsafe fn queue<C: Cpu>(&mut self, ops: SlotOps<C>, slot: Slot) {
        let class = ops.class;
        ops.prefetch_at(slot, self.lookahead as isize * 16);
        let (slots, top, oldest) = (self.slots, self.top(), self.oldest);
        self.top += 1;
        self.advance_ring();
        // SAFETY: `oldest` and `top` are below `ceiling`.
        unsafe {
            let place = slots.add(if !ops.is_plain() && class.delay == 0 { top } else { oldest.into() });
            place.cast::<MaybeUninit<Slot>>().copy_to(slots.add(top).cast(), 1);
            place.write(slot);
        }
    }

    /// Empties a magazine that is not empty, and whose slots have gone elsewhere.
    fn forget(&mut self, supply: Supply<'_>) {
        debug_assert!(!self.is_empty());
        // SAFETY: the array came from this class's bag, and the pointer is dropped here.
        unsafe { supply.bags.recycle_array(supply.class, self.slots) };
        *self = Self { uses: self.uses, ..Self::EMPTY };
    }

    const EMPTY: Self = Self {
        slots: core::ptr::null_mut(),
        slot_size: SlotSize::NONE,
        candidates: 0,
        plain_ceiling: 0,
        top: 0,
        floor: 0,
        ceiling: 0,
        oldest: 0,
        patrolled: 0,
        stripe: 0,
        ring_patrolled: 0,
        lookahead: 0,
        flushed_near: 0,
        batch: 0,
        lapped: false,
        suspect: false,
        uses: 0,
    };
}
