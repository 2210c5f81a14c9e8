//! Where a freed block's mapping goes: to the stock, to the quarantine, and at last back to the kernel.

use core::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use super::{Large, clear};
use crate::secret::Canary;
use crate::sys::arch::Cpu;
use crate::sys::pages::{Access, HUGE_PAGE, Hint};

/// Freed blocks earn new ones at most this much in huge pages, or else their own size.
const MOST_FILLED: usize = 64 << 20;

/// A block counts as filled if this many pages, spread over it, are all in use.
const SAMPLES: usize = 4;

impl Large {
    /// Takes the mapping of a block that the caller has seized and checked.
    pub(super) fn release(&self, record: &'static Record, is_outgrown: bool) {
        let (settings, size) = (&self.space.config.settings, record.header.block().size);
        // A program may free a block whose pages it has protected, so they are opened before they are read.
        // SAFETY: the pages only gain access.
        let open = || unsafe { record.mapping.get().open.protect(Access::ReadWrite) }.is_ok();
        let is_big = size >= HUGE_PAGE && self.space.config.wants_huge_pages();
        let is_open = is_big && open();
        let is_filled = is_open && self.is_filled(record);
        let mut registry = self.lock_aged();
        let stock = &mut registry.stock;
        stock.filled =
            if is_filled { (stock.filled + size).min(MOST_FILLED.max(size)) } else { stock.filled };
        let is_wanted = stock.note_free(record, is_outgrown) && settings.warm_mappings && settings.retain > 0;
        drop(registry);
        let is_wanted = is_wanted && record.mapping.get().can_close() && (is_open || open());
        if !(is_wanted && self.shelve(record)) {
            self.quarantine(record, is_wanted);
        }
        self.shrink_stock(settings.retain);
    }

    fn is_filled(&self, record: &Record) -> bool {
        let (config, bytes) = (self.space.config, record.edges().bytes);
        let sample = |index| bytes.from(bytes.len() / (SAMPLES + 1) * index).before(config.page);
        (1..=SAMPLES).all(|index| config.is_touched(sample(index)))
    }

    /// Wipes and closes a mapping and adds it to the stock. Returns whether it did.
    fn shelve(&self, record: &'static Record) -> bool {
        let (config, mapping) = (self.space.config, record.mapping.get());
        // The canary is no sign that the program used the block's end.
        config.cpu.wipe(record.edges().after().before(Canary::LEN));
        let kept = clear::wipe_used(config, record.edges().bytes);
        if kept == mapping.open.len() {
            record.warm_end.set(record.warm_end.get().max(mapping.open.end));
        } else if record.has_huge_pages.take() {
            mapping.all.hint(Hint::NotHuge);
        }
        record.spare.fetch_add(kept, Relaxed);
        record.is_offered.store(false, Relaxed);
        // SAFETY: the block is freed.
        if !unsafe { mapping.close() } {
            return false;
        }
        let mut registry = self.registry.lock();
        let is_listed = registry.stock.push(record);
        if is_listed {
            record.header.mark_freed();
        }
        is_listed
    }

    /// Evicts until the stock is within its limit. With nothing to `retain`, that empties it.
    pub(super) fn shrink_stock(&self, retain: usize) {
        loop {
            let mut registry = self.lock_aged();
            let held = self.space.ledger.held();
            let limit = registry.stock.limit(retain, held);
            let Some(record) = registry.stock.evict_above(limit) else {
                // A program may now rest for good, so no more may stay out of the system's reach.
                registry.stock.offer_above(retain.max(held), |record| {
                    // SAFETY: the pages hold no block and are zero, and the lock keeps them so.
                    let _ = unsafe { record.spare_pages().offer() };
                });
                return self.stocked.store(registry.stock.spare_bytes(), Relaxed);
            };
            if record.header.kind().is_none() {
                record.header.mark_unused();
                drop(registry);
                self.quarantine(record, true);
            } else if record.spare.swap(0, Relaxed) > 0 {
                // SAFETY: the pages lie beyond the live block, which the lock keeps as it is.
                let _ = unsafe { record.spare_pages().purge() };
                record.warm_end.take();
            }
        }
    }

    /// Makes the mapping of a seized record fault, and keeps its addresses from reuse for a while.
    pub(super) fn quarantine(&self, record: &'static Record, is_wiped: bool) {
        let (space, mut mapping) = (self.space, record.mapping.get());
        let limit = space.config.settings.quarantine;
        // SAFETY: the block is freed, and the mapping was its alone.
        unsafe {
            // No pointer leads to room that was never open, so it need not wait.
            mapping.unmap_beyond(space, mapping.reach);
            if mapping.all.len() > limit {
                record.mapping.set(mapping);
                return self.dispose(record);
            }
            if !mapping.revoke(space) {
                space.guards.count_skipped();
                if !is_wiped {
                    clear::release(space.config, record.edges().bytes);
                }
            }
        }
        record.mapping.set(mapping);
        record.header.mark_freed();
        self.registry.lock().quarantine(record);
        while self.evict_from_quarantine(limit).is_some() {}
    }

    /// Unmaps the oldest mapping if the quarantine holds more than `limit`, and returns its size.
    pub(super) fn evict_from_quarantine(&self, limit: usize) -> Option<usize> {
        let record = self.registry.lock().evict_above(limit)?;
        let len = record.mapping.get().all.len();
        self.dispose(record);
        Some(len)
    }

    fn dispose(&self, record: &'static Record) {
        // SAFETY: the block is freed, and the mapping was its alone.
        unsafe { record.mapping.take().unmap(self.space) };
        self.registry.lock().recycle(record);
    }
}
