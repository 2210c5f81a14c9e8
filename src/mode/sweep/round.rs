//! One sweep, and how much must be freed before the next.

use core::sync::atomic::Ordering::Relaxed;

use super::counters::Counters;
use super::quarry::HeapQuarry;
use super::slots::{Left, Slots};
use crate::home::large::{Held, Large};
use crate::home::slab::bag::Bags;
use crate::mode::scan::Scanner;
use crate::report::Violation;
use crate::space::{GRANULE, Space};

/// A smaller process counts as this big, since a sweep has a fixed cost too.
const LEAST_IN_USE: usize = 24 << 20;

/// What could be read in the time that a sweep spends on a slot, or on a large block, that stays held.
const BYTES_PER_HELD_SLOT: usize = 128;
const BYTES_PER_HELD_BLOCK: usize = 2048;

pub(super) struct Round {
    bags: &'static Bags,
    large: &'static Large,
    scanner: Scanner,
    slots: Slots,
    blocks: Held,
    /// The memory that the last sweep found in use, with what else it cost as so many bytes more.
    in_use: usize,
}

// SAFETY: the held blocks belong to this value alone.
unsafe impl Send for Round {}

impl Round {
    pub(super) fn new(bags: &'static Bags, large: &'static Large) -> Option<Self> {
        let mut scanner = Scanner::new(bags.space)?;
        scanner.remember_mappings();
        large.start_setting_aside();
        Some(Self { bags, large, scanner, slots: Slots::new(bags), blocks: Held::default(), in_use: 0 })
    }

    fn space(&self) -> &'static Space {
        self.bags.space
    }

    /// So each byte that is freed pays for a fixed number of bytes of the next search.
    pub(super) fn threshold(&self) -> usize {
        self.in_use.max(LEAST_IN_USE) / 100 * self.space().config.settings.sweep_at
    }

    /// Unless `is_for_all`, it searches only if something was set aside since the last time.
    pub(super) fn run(&mut self, is_for_all: bool, counters: &Counters) -> Result<(), Violation> {
        let (fresh_bytes, granules) = self.slots.collect();
        let is_any_fresh = self.large.collect(&mut self.blocks) || fresh_bytes > 0;
        if !(is_any_fresh || is_for_all && counters.referenced_bytes.load(Relaxed) > 0) {
            return Ok(());
        }
        let filter = &mut self.scanner.filter;
        filter.reset(granules, self.blocks.blocks().map(|block| block.addresses.len() / GRANULE).sum());
        self.slots.add_to(filter);
        self.blocks.blocks().for_each(|block| filter.add(block.addresses.start..block.addresses.end));

        let addresses = self.bags.keep_addresses();
        // SAFETY: sub-bags keep their addresses until after the diagnosis.
        let (outcome, read_in_slots, damage) = unsafe {
            let quarry = HeapQuarry::new(self.bags.space, &self.slots, self.large);
            let (outcome, read_in_slots) = (self.scanner.search(&quarry), quarry.read_in_slots());
            (outcome, read_in_slots, self.slots.diagnose())
        };
        drop(addresses);

        let left = self.release_unfound(counters);
        counters.count_search(outcome);
        let (blocks, warm) =
            self.blocks.blocks().fold((0, 0), |(count, warm), block| (count + 1, warm + block.memory));
        self.in_use = left.in_use.max(read_in_slots)
            + outcome.bytes_read.saturating_sub(read_in_slots)
            + outcome.overhead
            + left.resident
            + left.referenced_slots * BYTES_PER_HELD_SLOT
            + blocks * BYTES_PER_HELD_BLOCK;
        damage?;
        // Many programs keep stale pointers only until their next batch of work, which then needs the memory.
        let retain = self.space().config.settings.retain;
        // The kernel may take the pages of large blocks in any case.
        if warm > retain.max(self.space().ledger.peak()) {
            self.large.cool(&mut self.blocks);
        }
        if left.resident > retain {
            self.in_use -= left.resident;
            self.slots.purge()?;
        }
        Ok(())
    }

    fn release_unfound(&mut self, counters: &Counters) -> Left {
        let left = self.slots.release_unfound();
        self.large.end_wait(&mut self.blocks, |block| block.is_found);
        counters.referenced_bytes.store(left.referenced + self.in_blocks(), Relaxed);
        left
    }

    /// Takes the memory of what is still held, as far as whole pages allow. Returns whether there was any.
    pub(super) fn purge(&mut self) -> Result<bool, Violation> {
        Ok(self.large.cool(&mut self.blocks) | self.slots.purge()?)
    }

    /// Without a search, lets go of the bigger of the held blocks, or else of the slots, if their kind holds more
    /// than `negligible` bytes. Returns whether it did.
    pub(super) fn release_some(&mut self, negligible: usize, counters: &Counters) -> bool {
        let (in_blocks, count) = (self.in_blocks(), self.blocks.blocks().count());
        let mut in_slots = counters.referenced_bytes.load(Relaxed).saturating_sub(in_blocks);
        if in_blocks > negligible {
            self.large.end_wait(&mut self.blocks, |block| block.addresses.len() * count < in_blocks);
        } else if in_slots > negligible {
            in_slots = self.slots.release_unfound().referenced;
        } else {
            return false;
        }
        counters.referenced_bytes.store(in_slots + self.in_blocks(), Relaxed);
        counters.count_surrender();
        true
    }

    fn in_blocks(&self) -> usize {
        self.blocks.blocks().map(|block| block.addresses.len()).sum()
    }
}
