//! Freed blocks that are set aside before their delay, until a mode lets them go.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Large;
use super::delay::Freed;
use super::record::BlockRecord;
use super::registry::Registry;
use crate::block::Lookup;
use crate::space::{Ground, List, Space};
use crate::sys::pages::Pages;

/// Running totals of what was set aside since the mode last lowered them.
#[derive(Default)]
pub(crate) struct Aside {
    pub(crate) addresses: AtomicUsize,
    /// Of extents that are warm.
    pub(crate) memory: AtomicUsize,
}

/// Freed blocks that a mode has taken over. Each record on the list stands for a [`Freed`].
#[derive(Default)]
pub(crate) struct Held(List<BlockRecord>);

/// One of them.
#[derive(Clone, Copy)]
pub(crate) struct HeldBlock {
    pub(crate) addresses: Pages,
    pub(crate) memory: usize,
    pub(crate) is_found: bool,
}

impl HeldBlock {
    fn of(record: &BlockRecord) -> Self {
        let (addresses, memory) = (record.extent.get().all, record.idle.get());
        Self { addresses, memory, is_found: record.is_found.load(Relaxed) }
    }
}

impl BlockRecord {
    fn pages_of_block(&self, space: &Space) -> Pages {
        let block = self.header.block();
        Pages::around(block.start, block.start.saturating_add(block.size), space.config.page)
    }
}

impl Held {
    pub(crate) fn blocks(&self) -> impl Iterator<Item = HeldBlock> {
        self.0.oldest_first().map(HeldBlock::of)
    }
}

impl Large {
    /// Call this before the first allocation.
    pub(crate) fn start_setting_aside(&self) {
        self.registry.lock().sets_aside = true;
    }

    /// The pages of the blocks that are live, or in the middle of a call. Takes no lock.
    pub(crate) fn live_blocks(&self) -> impl Iterator<Item = Pages> {
        let has_contents = |record: &&'static BlockRecord| {
            !matches!(record.header.look_up(), Lookup::Freed(_))
                && BlockRecord::of(self.space.map.entry(record.header.block().start))
                    .is_some_and(|owner| core::ptr::eq(owner, *record))
        };
        self.records().filter(has_contents).map(|record| record.pages_of_block(self.space))
    }

    pub(super) fn set_aside(&self, registry: &mut Registry, Freed(record): Freed) {
        let is_open = record.extent.get().ground == Ground::Open;
        let is_one_too_many = is_open && registry.aside_on_open_ground >= self.space.most_waiting;
        if is_one_too_many {
            self.take_memory(record);
        }
        if record.idle.get() == 0 {
            registry.give_up_room(record, record.extent.get().reach);
        } else {
            record.is_offered.set(true);
            // SAFETY: the pages are wiped, and the record is still this thread's.
            unsafe { record.extent.get().warm.offer() };
        }
        if is_one_too_many {
            // SAFETY: the block is freed, and the record is still this thread's.
            record.change_extent(|extent| unsafe { extent.merge_with_ground(self.space) });
        } else {
            registry.aside_on_open_ground += usize::from(is_open);
        }
        record.is_merged.set(is_one_too_many);
        let block = HeldBlock::of(record);
        self.space.ledger.charge_past_limit(block.memory);
        self.aside.addresses.fetch_add(block.addresses.len(), Relaxed);
        self.aside.memory.fetch_add(block.memory, Relaxed);
        registry.aside.push(record);
    }

    /// Adds to `held` what was set aside, and returns whether there was any. No block of `held` then counts as found.
    pub(crate) fn collect(&self, held: &mut Held) -> bool {
        let mut fresh = core::mem::take(&mut self.registry.lock().aside);
        let is_any = fresh.len() > 0;
        while let Some(record) = fresh.pop_oldest() {
            self.space.ledger.refund(record.idle.get());
            held.0.push(record);
        }
        held.0.oldest_first().for_each(|record| record.is_found.store(false, Relaxed));
        is_any
    }

    /// Notes that the extent around an address, if there is one, has been found. Takes no lock.
    pub(crate) fn note_found(space: &Space, address: usize) {
        if let Some(record) =
            BlockRecord::of(space.map.entry(address)).filter(|record| !record.is_found.load(Relaxed))
        {
            record.is_found.store(true, Relaxed);
        }
    }

    /// The part of `pages`, which lie in one granule, that may hold a block's contents. Takes no lock.
    pub(crate) fn contents_in(space: &Space, pages: Pages) -> Pages {
        let record = BlockRecord::of(space.map.entry(pages.start));
        let Some(record) = record.filter(|record| !matches!(record.header.look_up(), Lookup::Freed(_)))
        else {
            return Pages::default();
        };
        // A resize changes the end, but what it adds is zero and what it takes is no longer the program's.
        let block = record.pages_of_block(space);
        let start = block.start.clamp(pages.start, pages.end);
        Pages { start, end: block.end.clamp(start, pages.end) }
    }

    /// Sends the blocks that are not to be kept on to their delay.
    pub(crate) fn end_wait(&self, held: &mut Held, is_kept: impl Fn(HeldBlock) -> bool) {
        for record in held.0.oldest_first().filter(|record| !is_kept(HeldBlock::of(record))) {
            held.0.remove(record);
            let is_merged = record.is_merged.take();
            if is_merged {
                // SAFETY: the block is freed, and held.
                record.change_extent(|extent| unsafe { extent.revoke(self.space, false) });
            }
            let registry = &mut self.registry.lock();
            registry.aside_on_open_ground -=
                usize::from(!is_merged && record.extent.get().ground == Ground::Open);
            self.delay(registry, Freed(record));
        }
    }

    /// Takes the memory of all held blocks, and returns whether they had any.
    pub(crate) fn cool(&self, held: &mut Held) -> bool {
        held.0.oldest_first().fold(false, |had_any, record| self.take_memory(record) | had_any)
    }

    /// For a freed block that is the caller's. Returns whether it had any.
    fn take_memory(&self, record: &BlockRecord) -> bool {
        let is_warm = record.idle.take() > 0;
        if is_warm {
            // SAFETY: no block is there.
            record.change_extent(|extent| unsafe { extent.revoke(self.space, false) });
        }
        is_warm
    }
}
