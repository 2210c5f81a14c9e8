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
use crate::home::slab::bag::{Bags, PrivateLane, Slot};
use crate::home::slab::cache::Cache;
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Map;
use crate::sys::os::clock;

/// How many contexts stand in for all those beyond the limit.
const MERGED_CONTEXTS: u64 = 256;

/// How many places of the table, and how many full bins, a turn of housekeeping visits.
const PLACES_A_TURN: usize = 4;
const FULL_BINS_A_TURN: usize = 2;

#[repr(C)]
pub(crate) struct Bins {
    pub(super) table: Table,
    pub(super) config: &'static Config,
    pub(super) map: Map,
    pub(super) bags: &'static Bags,
    /// Whether the CPU has the instructions of the quick path.
    pub(crate) is_native: bool,
    newest_full: Option<&'static FullBin>,
    /// Where housekeeping goes on.
    next_full: Option<&'static FullBin>,
    turns: usize,
    last_queue: ClassId,
    remote_queues: Option<&'static mut [RemoteQueue; ClassId::COUNT]>,
}

// SAFETY: whoever has the value has all its bins to itself.
unsafe impl Send for Bins {}

impl Bins {
    pub(super) fn new(bags: &'static Bags, is_threads_own: bool) -> Option<&'static mut Self> {
        let space = bags.space;
        space.keep(Self {
            table: Table::new(space)?,
            config: space.config,
            map: space.map,
            bags,
            is_native: is_threads_own && space.config.cpu.native().is_some(),
            newest_full: None,
            next_full: None,
            turns: 0,
            last_queue: ClassId::NONE,
            remote_queues: None,
        })
    }

    /// # Safety
    /// The cache stays the caller's while the result lives, and no other such result does.
    #[inline(always)]
    pub(crate) unsafe fn of(cache: &Cache) -> Option<&'static mut Self> {
        // SAFETY: the word is zero, or bins that live for good.
        unsafe { (cache.bins as *mut Self).as_mut() }
    }

    /// What the lanes of its full bins carry.
    #[inline(always)]
    pub(super) fn label(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    pub(super) fn allocate(
        &mut self,
        typed: &Typed,
        mut context: Context,
        class: &'static Class,
        request: Request,
        random: &mut Random,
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
        match stage {
            Stage::Begun => Ok(typed.fresh.allocate(self.bags, class, Reuse::Never, request, random)?.1),
            Stage::Small(bin) => bin.allocate(typed, class, request, random),
            // SAFETY: the magazine is used for this call only.
            Stage::Full(bin) => unsafe { bin.magazine(self.bags) }.allocate(request, random),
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
    pub(super) fn accept(
        &mut self,
        typed: &Typed,
        lane: &'static PrivateLane,
        class: &'static Class,
        slot: Slot,
    ) {
        if lane.label == self.label() {
            // SAFETY: the label was just checked, and the magazine is used for this call only.
            return unsafe { FullBin::around(lane).magazine(self.bags) }.accept(slot);
        }
        if self.remote_queues.is_none() {
            // SAFETY: zero bytes are empty queues.
            self.remote_queues = unsafe { self.bags.space.zeroed() };
        }
        match &mut self.remote_queues {
            Some(remote_queues) => remote_queues[class.id.index()].post(typed, class, slot),
            None => typed.give_back(class, &[slot]),
        }
    }

    /// Patrols a few bins and a remote queue, which may not be allocating any more.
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
