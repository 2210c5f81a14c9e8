//! Allocation and free under `profile=fuzz`.
//!
//! Time is cut into periods: each input is one, and so is each gap between inputs. The slots that a
//! period touches are on its lists, which is all that the check at its end reads.

use super::chunk::Chunk;
use super::chunk::Slot;
use super::free_slots::FreeSlots;
use super::guard::Guarding;
use super::list::List;
use super::lock::Lock;
use crate::block::{Block, Claim, Lookup, Request, Resize};
use crate::home::{Caller, Home};
use crate::options::{Profile, Settings};
use crate::report::{self, Failure, Violation};
use crate::space::{Entry, Owner, Space};
use crate::stats::{Stats, Totals};
use crate::sys::lock::Fork;

/// Only this much of a block is filled, so that a big reservation stays cheap.
const MOST_FILLED: usize = 1 << 20;

/// Paint is never text, zero or a small number of either sign, and eight bytes of it are no address.
const PAINTS: core::ops::Range<u8> = 0x80..0xf8;

pub(crate) struct Fuzz {
    pub(crate) space: &'static Space,
    /// Never zero, so that it can be given as an option.
    pub(crate) seed: u64,
    pub(super) state: Lock<State>,
}

pub(super) struct State {
    pub(super) free_slots: FreeSlots,
    /// Odd during an input.
    pub(super) period: u64,
    /// Inputs that have begun and not ended. Those that overlap are one period.
    pub(super) running: usize,
    /// Live blocks of this period.
    pub(super) fresh: List,
    /// Slots freed in this period, oldest first.
    pub(super) freed: List,
    /// Live blocks of earlier periods: of the gaps, and of the inputs.
    pub(super) older: [List; 2],
    /// How many blocks of earlier periods this one has freed.
    pub(super) older_freed: usize,
    /// This period's allocations, by size. Counting each size apart keeps a harness's one-time set-up
    /// from changing the paint of other blocks.
    pub(super) made: [u8; 256],
    /// Damage to a slot that was free, which no input can be blamed for.
    pub(super) unclaimed: Option<Violation>,
    pub(super) guarding: Guarding,
    peak: usize,
}

/// Whether a period is an input.
#[inline(always)]
pub(super) fn is_input(period: u64) -> bool {
    period % 2 == 1
}

impl Fuzz {
    /// The inner `None` is for the other profiles, and the outer for lack of memory.
    pub(crate) fn if_wanted(space: &'static Space) -> Option<Option<&'static Self>> {
        if space.config.settings.profile != Profile::Fuzz {
            return Some(None);
        }
        let seed = match space.config.settings.seed {
            0 => space.random().below(u32::MAX as usize) as u64 + 1,
            seed => seed,
        };
        let state = State {
            free_slots: FreeSlots::new(space),
            period: 0,
            running: 0,
            fresh: List::default(),
            freed: List::default(),
            older: Default::default(),
            older_freed: 0,
            made: [0; 256],
            unclaimed: None,
            guarding: Guarding::default(),
            peak: 0,
        };
        Some(Some(space.keep(Self { space, seed, state: Lock::new(state) })?))
    }

    #[inline(always)]
    pub(crate) fn settings(&self) -> &Settings {
        &self.space.config.settings
    }

    #[inline(always)]
    pub(super) fn is_over_limit(&self, bytes: usize) -> bool {
        self.settings().memory_limit != 0 && bytes > self.settings().memory_limit
    }

    /// Blocks of one size that are made close together differ, so that copying too much between them shows.
    #[inline(always)]
    fn next_paint(&self, state: &mut State, size: usize) -> u8 {
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let count = &mut state.made[size % 256];
        *count = (*count + 1) % PAINTS.len() as u8;
        let base = (self.seed.wrapping_mul(SPREAD) ^ size as u64).wrapping_mul(SPREAD) >> 32;
        PAINTS.start + ((base + u64::from(*count)) % PAINTS.len() as u64) as u8
    }

    uninstrumented! {
        /// Gives nothing to a signal handler that interrupted the home: the rest of the heap must serve it.
        ///
        /// A guarded block gets only the alignment `least_align`, so that it can end right at its guard.
        pub(crate) fn place(&self, request: Request, least_align: usize) -> Option<Result<usize, Failure>> {
            Some(self.occupy(&mut *self.state.enter()?, request, least_align))
        }
    }

    uninstrumented! {
        /// Call when an input has begun. It holds until the input ends.
        pub(crate) fn set_guarding(&self, guarding: Guarding) {
            if let Some(mut state) = self.state.enter() {
                state.guarding = guarding;
            }
        }
    }

    /// Whether this thread is inside the home, which may read and write paint.
    #[inline(always)]
    pub(crate) fn is_calling(&self) -> bool {
        self.state.enter().is_none()
    }

    /// What lies at an address, if `entry` names this home.
    #[inline(always)]
    pub(crate) fn look_up_own(entry: Entry, address: usize) -> Option<Lookup> {
        if entry.owner() != Owner::FUZZ {
            return None;
        }
        Some(match Chunk::slot_at(entry, address) {
            Some(slot) => slot.header.look_up(),
            None => Lookup::Unused,
        })
    }

    #[inline(always)]
    fn occupy(&self, state: &mut State, request: Request, least_align: usize) -> Result<usize, Failure> {
        let for_input = is_input(state.period);
        let held = state.fresh.bytes + if for_input { 0 } else { state.older[0].bytes };
        // The report of a full heap needs a little more, for its names.
        if self.is_over_limit(held.saturating_add(request.size)) && !report::is_naming() {
            return Err(Failure::OverLimit);
        }
        let mut taken = None;
        if state.guarding.blocks_left > 0 {
            state.guarding.blocks_left -= 1;
            taken = state.free_slots.take_guarded(request.size, least_align, state.guarding);
        }
        if taken.is_none() && request.is_possible() {
            taken = state.free_slots.take(request, for_input);
        }
        let (slot, start) = taken.ok_or(Failure::OutOfMemory)?;
        if slot.is_freed()
            && let Err(violation) = slot.check_freed(slot.bytes())
        {
            if slot.period.get() == state.period {
                return Err(violation.into());
            }
            slot.reinstate();
            state.unclaimed = Some(violation);
        }
        let paint = self.next_paint(state, request.size);
        slot.occupy(Block { start, size: request.size }, request.kind(), paint);
        slot.period.set(state.period);
        state.fresh.push_last(slot);
        state.peak = state.peak.max(state.held());

        // A block that is bigger has new pages, which are zero.
        let fill = if request.is_zeroed() { 0 } else { self.settings().fuzz_fill as u8 };
        debug_assert!(start + request.size <= slot.bytes().start() + slot.bytes().len());
        // SAFETY: the bytes are the new block's.
        unsafe { (start as *mut u8).write_bytes(fill, request.size.min(MOST_FILLED)) };
        Ok(start)
    }

    /// Judges a pointer from the metadata alone.
    #[inline(always)]
    fn find_live(space: &Space, address: usize, claim: Claim) -> Result<&'static Slot, Violation> {
        let slot = Chunk::slot_at(space.map.entry(address), address);
        let Some(slot) = slot else { return Err(Violation::ForeignFree { pointer: address }) };
        slot.header.judge(address, claim, &space.config.settings).map(|()| slot)
    }

    uninstrumented! {
        /// A signal handler that interrupted the home leaks the block instead.
        pub(crate) fn release(&self, address: usize, claim: Claim) -> Result<(), Violation> {
            let Some(mut held) = self.state.enter() else { return Ok(()) };
            let slot = Self::find_live(self.space, address, claim)?;
            let damage = slot.check_fences(slot.bytes(), usize::MAX);
            let state = &mut *held;
            let born = slot.period.replace(state.period);
            if born == state.period {
                state.fresh.remove(slot);
            } else {
                state.older[usize::from(is_input(born))].remove(slot);
                state.older_freed += 1;
            }
            state.free_slots.vacate(slot, &mut state.guarding);
            state.freed.push_last(slot);
            damage?;
            while state.freed.bytes > self.settings().quarantine {
                state.release_oldest()?;
            }
            Ok(())
        }
    }

    uninstrumented! {
        /// A block always moves, so that a pointer to its old place dangles.
        pub(crate) fn must_move(&self, address: usize, claim: Claim) -> Result<Resize, Violation> {
            Ok(Resize::MustMove { old_size: Self::find_live(self.space, address, claim)?.header.block().size })
        }
    }
}

impl Home for Fuzz {
    fn allocate(&self, _: &mut Caller, request: Request) -> Result<Option<usize>, Failure> {
        self.place(request, request.align()).transpose()
    }

    fn free(&self, _: &mut Caller, _: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        self.release(address, claim)
    }

    fn try_resize(&self, _: Entry, address: usize, claim: Claim, _: Request) -> Result<Resize, Violation> {
        self.must_move(address, claim)
    }

    fn look_up(&self, entry: Entry, address: usize) -> Lookup {
        Self::look_up_own(entry, address).unwrap_or(Lookup::Unused)
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        while let Err(violation) = self.state.enter().map_or(Ok(()), |state| state.check_all()) {
            found(violation);
        }
    }

    fn count(&self, stats: &mut Stats) {
        for slot in self.state.enter().iter().flat_map(|state| state.live()) {
            stats.add_live(1, slot.header.block().size);
        }
    }

    fn hold_locks(&self, fork: Fork) {
        self.state.hold(fork);
    }

    fn add_uncharged(&self, totals: &mut Totals) {
        if let Some(state) = self.state.enter() {
            totals.held += state.held();
            totals.peak = totals.peak.max(state.peak);
        }
    }

    fn trim(&self, _: &mut Caller) -> Result<bool, Violation> {
        Ok(self.state.enter().is_some_and(|mut state| state.free_slots.purge()))
    }
}

impl State {
    #[inline(always)]
    fn held(&self) -> usize {
        self.fresh.bytes + self.older[0].bytes + self.older[1].bytes
    }

    /// Checks every live block and every slot in quarantine.
    fn check_all(&self) -> Result<(), Violation> {
        self.live().try_for_each(|slot| slot.check_fences(slot.bytes(), usize::MAX))?;
        self.freed.iter().try_for_each(|slot| slot.check_freed(slot.bytes()))
    }

    fn live(&self) -> impl Iterator<Item = &'static Slot> {
        self.fresh.iter().chain(self.older.iter().flat_map(List::iter))
    }

    /// Checks the slot that was freed first, and lets it be used again.
    #[inline(always)]
    pub(super) fn release_oldest(&mut self) -> Result<(), Violation> {
        let Some(slot) = self.freed.first() else { return Ok(()) };
        self.freed.remove(slot);
        let damage = slot.check_freed(slot.bytes());
        self.free_slots.put_back(slot);
        damage
    }
}
