//! One thread's bins. They hang from its cache, and so pass whole to the thread that gets it next.

use core::sync::atomic::Ordering::Relaxed;

use super::Typed;
use super::fresh::Reuse;
use super::full::FullBin;
use super::remote::RemoteQueue;
use super::table::{Row, Stage, Table};
use crate::block::Context;
use crate::block::Request;
use crate::config::{Class, ClassId, Config};
use crate::home::slab::bag::{self, Bags, OutOfMemory, PrivateLane, Vacated};
use crate::home::slab::{Cache, Turn};
use crate::report::{Failure, Violation};
use crate::space::Map;
use crate::sys::os::clock;

/// How many contexts stand in for all those beyond the limit.
const MERGED_CONTEXTS: u64 = 256;

/// How many places of the table, and how many full bins, a turn of housekeeping visits.
const PLACES_A_TURN: usize = 4;
const FULL_BINS_A_TURN: usize = 2;

#[repr(C)]
pub(super) struct Bins {
    pub(super) table: Table,
    pub(super) config: &'static Config,
    pub(super) map: Map,
    pub(super) bags: &'static Bags,
    /// The generator is still the parent's.
    pub(super) has_forked: bool,
    pub(super) turn: Turn,
    /// While no thread has these bins: zero, or the address of the cache that was left before theirs.
    pub(super) next_left_cache: usize,
    newest_full: Option<&'static FullBin>,
    /// Where housekeeping goes on.
    next_full: Option<&'static FullBin>,
    turns: usize,
    last_queue: ClassId,
    last_bag: ClassId,
    remote_queues: Option<&'static mut [RemoteQueue; ClassId::COUNT]>,
}

// SAFETY: whoever has the value has all its bins to itself.
unsafe impl Send for Bins {}

impl Bins {
    pub(super) fn new(bags: &'static Bags) -> Option<&'static mut Self> {
        let space = bags.space;
        space.keep(Self {
            table: Table::new(space)?,
            config: space.config,
            map: space.map,
            bags,
            has_forked: false,
            turn: Turn::new(space),
            next_left_cache: 0,
            newest_full: None,
            next_full: None,
            turns: 0,
            last_queue: ClassId::NONE,
            last_bag: ClassId::NONE,
            remote_queues: None,
        })
    }

    /// # Safety
    /// The cache stays the caller's while the result lives, and no other such result does.
    #[inline(always)]
    pub(super) unsafe fn of(cache: Cache) -> Option<&'static mut Self> {
        // SAFETY: the word is zero, or bins that live for good.
        unsafe { (cache.attachment().load(Relaxed) as *mut Self).as_mut() }
    }

    /// What the lanes of its full bins carry.
    #[inline(always)]
    pub(super) fn label(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    /// # Safety
    /// The class was chosen for the request.
    pub(super) unsafe fn allocate(
        &mut self,
        typed: &Typed,
        mut context: Context,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        let (space, config) = (self.bags.space, self.config);
        if self.table.len() >= config.settings.context_limit && self.table.get(context, class.id).is_none() {
            // Keyed, so that nobody can tell beforehand which contexts will meet. No block has this address.
            let [hash, _] = config.mac.tag(config.cpu, [u64::MAX - 0x100, context.0]);
            context = Context::merged(hash % MERGED_CONTEXTS);
            typed.merged_blocks.fetch_add(1, Relaxed);
        }
        let stage = match self.table.get(context, class.id).copied() {
            Some(row) => self.advance(typed, context, class, row),
            None => {
                if self.table.begin(space, context, class.id).is_some() {
                    typed.bins.fetch_add(1, Relaxed);
                }
                Stage::Begun
            }
        };
        let random = &mut self.turn.random;
        // SAFETY: the bin is of this class, and its magazine is used for this call only.
        unsafe {
            match stage {
                Stage::Begun => Ok(typed.fresh.allocate(self.bags, class, Reuse::Never, request, random)?.1),
                Stage::Small(bin) => bin.allocate(typed, class, request, random),
                Stage::Full(bin) => {
                    bin.note_use();
                    bin.magazine(self.bags).allocate(request, random)
                }
            }
        }
    }

    /// Moves a bin on to the stage that its next block calls for. Without memory it stays where it is.
    fn advance(&mut self, typed: &Typed, context: Context, class: &'static Class, mut row: Row) -> Stage {
        let most_uses = self.config.settings.small_pool_blocks;
        // SAFETY: the row is in use, and each stage is dropped or stored before the next is taken.
        let stage = |row: Row| unsafe { row.stage() };
        match stage(row) {
            Stage::Begun if most_uses == 0 => {
                if let Some(full) = self.new_full(typed, class) {
                    row.advance(Stage::Full(full));
                }
            }
            Stage::Begun => {
                // SAFETY: zero bytes are an empty bin.
                let small = unsafe { self.bags.space.zeroed() };
                if let Some(small) = small {
                    row.advance(Stage::Small(small));
                }
            }
            Stage::Small(small) if small.is_outgrown(class, most_uses) => {
                if let Some(full) = self.new_full(typed, class) {
                    full.succeed(typed, small);
                    row.advance(Stage::Full(full));
                }
            }
            settled => return settled,
        }
        if let Some(place) = self.table.get(context, class.id) {
            *place = row;
        }
        stage(row)
    }

    fn new_full(&mut self, typed: &Typed, class: &'static Class) -> Option<&'static FullBin> {
        self.newest_full = Some(FullBin::new(self.bags, class, self.label(), self.newest_full)?);
        typed.full_bins.fetch_add(1, Relaxed);
        self.newest_full
    }

    /// Takes a vacated slot from the `lane` of a full bin, which may be another thread's.
    ///
    /// # Safety
    /// The slot is of that lane, and of `class`.
    pub(super) unsafe fn accept(
        &mut self,
        typed: &Typed,
        lane: &'static PrivateLane,
        class: &'static Class,
        slot: Vacated,
    ) {
        if lane.label == self.label() {
            // SAFETY: the label was just checked, and the magazine is used for this call only.
            return unsafe { FullBin::around(lane).magazine(self.bags).accept(slot) };
        }
        if self.remote_queues.is_none() {
            // SAFETY: zero bytes are empty queues.
            self.remote_queues = unsafe { self.bags.space.zeroed() };
        }
        match &mut self.remote_queues {
            // SAFETY: the queue is that of the slot's class.
            Some(remote_queues) => unsafe { remote_queues[class.id.index()].post(typed, class, slot) },
            None => typed.give_back(class, bag::reopen(slot, OutOfMemory)),
        }
    }

    /// Patrols a few bins, a bag and a remote queue, which may not be allocating any more.
    pub(super) fn tend(&mut self, typed: &Typed) -> Result<(), Violation> {
        let classes = &self.config.classes;
        self.turns = self.turns.wrapping_add(1);
        for row in self.table.some(self.turns.wrapping_mul(PLACES_A_TURN), PLACES_A_TURN) {
            // SAFETY: the row is in use, and the stage ends with this statement.
            if let Stage::Small(bin) = unsafe { row.stage() } {
                bin.tend(typed, classes.get(row.class()))?;
            }
        }
        for _ in 0..FULL_BINS_A_TURN {
            let Some(bin) = self.next_full.or(self.newest_full) else { break };
            self.next_full = bin.older;
            bin.tend(typed, clock::now_ms)?;
        }
        let mut in_turn = classes.all().iter().skip(self.last_bag.index()).chain(classes.all());
        if let Some(class) = in_turn.find(|class| self.bags.is_used(class)) {
            self.last_bag = class.id;
            self.bags.patrol_free(class)?;
        }
        let Some(remote_queues) = &mut self.remote_queues else { return Ok(()) };
        let mut in_turn = classes.all().iter().skip(self.last_queue.index()).chain(classes.all());
        let Some(class) = in_turn.find(|class| !remote_queues[class.id.index()].is_empty()) else {
            return Ok(());
        };
        self.last_queue = class.id;
        remote_queues[class.id.index()].patrol(typed, class)
    }

    fn full_bins(&self) -> impl Iterator<Item = &'static FullBin> + use<> {
        core::iter::successors(self.newest_full, |bin| bin.older)
    }

    pub(super) fn trim(&mut self, typed: &Typed) -> Result<(), Violation> {
        self.full_bins().try_for_each(|bin| bin.trim(typed))
    }

    pub(super) fn drain(&mut self, typed: &Typed) {
        for bin in self.full_bins() {
            // SAFETY: each magazine is used for one call.
            unsafe { bin.magazine(typed.bags) }.drain();
        }
    }
}
