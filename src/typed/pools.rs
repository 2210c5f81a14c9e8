//! One thread's pools. They hang from its cache, and so pass whole to the thread that gets it next.

use core::sync::atomic::Ordering::Relaxed;

use super::Typed;
use super::context::Context;
use super::dispenser::Fate;
use super::full::FullPool;
use super::outbox::Outbox;
use super::table::{Entry, Stage, Table};
use crate::bag::{Bags, PrivateLane, Slot};
use crate::block::Request;
use crate::cache::Cache;
use crate::config::{Class, ClassId, Config};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Map;
use crate::sys::process;

/// How many contexts stand in for all those beyond the limit.
const MERGED_CONTEXTS: u64 = 256;

/// How many places of the table, and how many full pools, a turn of housekeeping visits.
const PLACES_A_TURN: usize = 4;
const FULL_POOLS_A_TURN: usize = 2;

#[repr(C)]
pub(crate) struct Pools {
    pub(super) table: Table,
    pub(super) config: &'static Config,
    pub(super) map: Map,
    pub(super) bags: &'static Bags,
    /// Whether the CPU has the instructions of the quick path.
    pub(crate) is_native: bool,
    newest_full: Option<&'static FullPool>,
    /// Where housekeeping goes on.
    next_full: Option<&'static FullPool>,
    turns: usize,
    last_outbox: ClassId,
    outboxes: Option<&'static mut [Outbox; ClassId::COUNT]>,
}

// SAFETY: whoever has the value has all its pools to itself.
unsafe impl Send for Pools {}

impl Pools {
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
            last_outbox: ClassId::NONE,
            outboxes: None,
        })
    }

    /// # Safety
    /// The cache stays the caller's while the result lives, and no other such result does.
    #[inline(always)]
    pub(crate) unsafe fn of(cache: &Cache) -> Option<&'static mut Self> {
        // SAFETY: the word is zero, or pools that live for good.
        unsafe { (cache.pools as *mut Self).as_mut() }
    }

    /// What the lanes of its full pools carry.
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
            Some(entry) => self.ripen(typed, context, class, entry),
            None => {
                if self.table.begin(space, context, class.id).is_some() {
                    typed.pools.fetch_add(1, Relaxed);
                }
                Stage::Begun
            }
        };
        match stage {
            Stage::Begun => Ok(typed.dispensers.allocate(self.bags, class, Fate::Spent, request, random)?.1),
            Stage::Small(pool) => pool.allocate(typed, class, request, random),
            // SAFETY: the magazine is used for this call only.
            Stage::Full(pool) => unsafe { pool.magazine(self.bags) }.allocate(request, random),
        }
    }

    /// Moves a pool on to the stage that its next block calls for. Without memory it stays where it is.
    fn ripen(&mut self, typed: &Typed, context: Context, class: &'static Class, mut entry: Entry) -> Stage {
        let most_uses = self.config.settings.small_pool_blocks;
        // SAFETY: the entry is in use, and each stage is dropped or stored before the next is taken.
        let stage = |entry: Entry| unsafe { entry.stage() };
        match stage(entry) {
            Stage::Begun if most_uses == 0 => {
                self.new_full(typed, class).into_iter().for_each(|full| entry.advance(Stage::Full(full)));
            }
            Stage::Begun => {
                // SAFETY: zero bytes are an empty pool.
                let small = unsafe { self.bags.space.zeroed() };
                small.into_iter().for_each(|small| entry.advance(Stage::Small(small)));
            }
            Stage::Small(small) if small.is_outgrown(class, most_uses) => {
                if let Some(full) = self.new_full(typed, class) {
                    full.succeed(typed, small);
                    entry.advance(Stage::Full(full));
                }
            }
            settled => return settled,
        }
        self.table.get(context, class.id).into_iter().for_each(|place| *place = entry);
        stage(entry)
    }

    fn new_full(&mut self, typed: &Typed, class: &'static Class) -> Option<&'static FullPool> {
        self.newest_full = Some(FullPool::new(self.bags, class, self.label(), self.newest_full)?);
        typed.full_pools.fetch_add(1, Relaxed);
        self.newest_full
    }

    /// Takes a vacated slot from the `lane` of a full pool, which may be another thread's.
    pub(super) fn accept(
        &mut self,
        typed: &Typed,
        lane: &'static PrivateLane,
        class: &'static Class,
        slot: Slot,
    ) {
        if lane.label == self.label() {
            // SAFETY: the label was just checked, and the magazine is used for this call only.
            return unsafe { FullPool::around(lane).magazine(self.bags) }.accept(slot);
        }
        if self.outboxes.is_none() {
            // SAFETY: zero bytes are empty outboxes.
            self.outboxes = unsafe { self.bags.space.zeroed() };
        }
        match &mut self.outboxes {
            Some(outboxes) => outboxes[class.id.index()].post(typed, class, slot),
            None => typed.give_back(class, &[slot]),
        }
    }

    /// Patrols a few pools and an outbox, which may not be allocating any more.
    pub(super) fn tend(&mut self, typed: &Typed) -> Result<(), Violation> {
        let classes = &self.config.classes;
        self.turns = self.turns.wrapping_add(1);
        for entry in self.table.some(self.turns.wrapping_mul(PLACES_A_TURN), PLACES_A_TURN) {
            // SAFETY: the entry is in use, and the stage ends with this statement.
            if let Stage::Small(pool) = unsafe { entry.stage() } {
                pool.tend(typed, classes.get(entry.class()))?;
            }
        }
        for _ in 0..FULL_POOLS_A_TURN {
            let Some(pool) = self.next_full.or(self.newest_full) else { break };
            self.next_full = pool.older;
            pool.tend(typed, process::now_ms)?;
        }
        let Some(outboxes) = &mut self.outboxes else { return Ok(()) };
        let mut in_turn = classes.all().iter().skip(self.last_outbox.index()).chain(classes.all());
        let Some(class) = in_turn.find(|class| !outboxes[class.id.index()].is_empty()) else { return Ok(()) };
        self.last_outbox = class.id;
        outboxes[class.id.index()].patrol(typed, class)
    }

    fn full_pools(&self) -> impl Iterator<Item = &'static FullPool> + use<> {
        core::iter::successors(self.newest_full, |pool| pool.older)
    }

    pub(super) fn trim(&mut self, typed: &Typed) -> Result<(), Violation> {
        self.full_pools().try_for_each(|pool| pool.trim(typed))
    }

    pub(super) fn drain(&mut self, typed: &Typed) {
        // SAFETY: each magazine is used for one call.
        self.full_pools().for_each(|pool| unsafe { pool.magazine(typed.bags) }.drain());
    }
}
