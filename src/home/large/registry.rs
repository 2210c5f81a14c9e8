//! Where extents without a block wait: warm, for the next block, or in quarantine, without memory.

use super::churn::Churn;
use super::record::BlockRecord;
use crate::space::{Ground, List, Release, Space};
use crate::sys::pages::{Pages, align_down};

const MOST_QUARANTINED: usize = 1024;

/// A live block keeps addresses for this many times its size.
pub(super) const ROOM: usize = 4;

pub(super) struct Registry {
    space: &'static Space,
    pub(super) churn: Churn,
    /// The number of large blocks ever freed.
    pub(super) frees: usize,
    /// The records with idle memory: of freed blocks, and of live ones that have less than their extent had.
    pub(super) warm: List<BlockRecord>,
    pub(super) idle: usize,
    /// Idle bytes that were purged, and have not been missed yet.
    pub(super) given_back: usize,
    pub(super) sets_aside: bool,
    /// Freed blocks that a mode has yet to collect.
    pub(super) aside: List<BlockRecord>,
    /// Those that are set aside or held on open ground, and cost mappings there.
    pub(super) aside_on_open_ground: usize,
    quarantine: List<BlockRecord>,
    quarantined_bytes: usize,
    quarantined_on_open_ground: usize,
    unused: List<BlockRecord>,
    pub(super) newest: Option<&'static BlockRecord>,
}

impl Registry {
    pub(super) fn new(space: &'static Space) -> Self {
        let (churn, warm, aside, quarantine, unused) = Default::default();
        let [frees, idle, given_back, quarantined_bytes, quarantined_on_open_ground] = [0; 5];
        Self {
            space,
            churn,
            frees,
            warm,
            idle,
            given_back,
            sets_aside: false,
            aside,
            aside_on_open_ground: 0,
            quarantine,
            quarantined_bytes,
            quarantined_on_open_ground,
            unused,
            newest: None,
        }
    }

    /// A seized record without an extent.
    pub(super) fn new_record(&mut self) -> Option<&'static BlockRecord> {
        self.unused.pop_oldest().or_else(|| {
            self.newest = Some(self.space.keep(BlockRecord::after(self.newest))?);
            self.newest
        })
    }

    /// Ends a seized record, and lets any block have its addresses.
    pub(super) fn recycle(&mut self, record: &'static BlockRecord) {
        // SAFETY: the record has no block, and loses its extent here.
        unsafe { record.extent.take().give_back(self.space) };
        record.header.mark_unused();
        record.idle.take();
        self.unused.push(record);
    }

    /// Enters a record's idle memory in the account, if it has any.
    pub(super) fn list(&mut self, record: &'static BlockRecord) {
        if record.idle.get() > 0 {
            self.warm.push(record);
            self.recount(record, 0, record.idle.get());
            if let Some(oldest) =
                self.warm.oldest_first().next().filter(|_| self.warm.len() > self.space.most_waiting)
            {
                self.cool(oldest);
            }
        }
    }

    /// Undoes [`Self::list`].
    pub(super) fn unlist(&mut self, record: &'static BlockRecord) {
        if record.idle.get() > 0 {
            self.warm.remove(record);
            self.recount(record, record.idle.get(), 0);
        }
    }

    fn recount(&mut self, record: &BlockRecord, from: usize, to: usize) {
        let ledger = &self.space.ledger;
        self.idle = self.idle - from + to;
        if to > from {
            ledger.add_idle(to - from)
        } else {
            ledger.remove_idle(from - to)
        }
        if record.is_offered.get() {
            ledger.change_offered(from, to);
        }
    }

    /// Gives up idle memory, the oldest first, and returns how many of the bytes it did not have.
    pub(super) fn release(&mut self, mut due: usize, how: Release) -> usize {
        // The walk is one step ahead, so a record may leave the list meanwhile.
        for record in self.warm.oldest_first() {
            let (idle, extent) = (record.idle.get(), record.extent.get());
            let first_idle = if record.header.kind().is_some() { extent.open.end } else { extent.warm.start };
            let kept = align_down(idle.saturating_sub(due), self.space.config.page);
            match how {
                _ if due == 0 => break,
                Release::Offer if record.is_offered.replace(true) => continue,
                Release::Offer => {
                    self.space.ledger.change_offered(0, idle);
                    // SAFETY: the pages hold no block and are zero, and the lock keeps them so.
                    unsafe { Pages { start: first_idle, ..extent.warm }.offer() };
                }
                Release::Purge if kept > idle / 2 => {
                    // SAFETY: as above.
                    record.change_extent(|extent| unsafe {
                        extent.drop_memory_from(self.space, first_idle + kept)
                    });
                    self.recount(record, record.idle.replace(kept), kept);
                    self.given_back += idle - kept;
                }
                Release::Purge => {
                    self.cool(record);
                    self.given_back += idle;
                }
            }
            due = due.saturating_sub(idle);
        }
        due
    }

    /// Takes all of a listed record's idle memory. What a live block does not need of its extent goes too.
    fn cool(&mut self, record: &'static BlockRecord) {
        self.unlist(record);
        record.idle.take();
        let (space, mut extent) = (self.space, record.extent.get());
        if record.header.kind().is_none() {
            // SAFETY: the block is freed, and the lock keeps the extent from being drawn.
            record.change_extent(|extent| unsafe { extent.revoke(space, false) });
            return self.quarantine(record);
        }
        // SAFETY: the pages lie beyond the live block, which the lock keeps as it is.
        let is_dropped = unsafe { extent.drop_memory_from(space, extent.open.end) };
        let end = extent.open.start + ROOM * extent.open.len();
        // What a block has given up by shrinking must wait for a mode as long as the block does.
        if is_dropped
            && !self.sets_aside
            && extent.ground == Ground::Closed
            && extent.all.end > end + extent.open.len()
            && let Some(rest) = self.new_record()
        {
            // Earlier blocks were there, so the addresses wait like theirs.
            rest.extent.set(extent.split_off(space.config.page, end));
            space.map.assign(rest.extent.get().all, rest.entry());
            self.quarantine(rest);
        }
        record.extent.set(extent);
    }

    /// Keeps the addresses of a revoked extent from reuse for a while.
    pub(super) fn quarantine(&mut self, record: &'static BlockRecord) {
        let (space, limit) = (self.space, self.space.config.settings.quarantine);
        // No pointer leads to room that was never open, so it need not wait.
        self.give_up_room(record, record.extent.get().reach);
        let extent = record.extent.get();
        if extent.all.len() > limit {
            return self.recycle(record);
        }
        self.quarantine.push(record);
        self.quarantined_bytes += extent.all.len();
        self.quarantined_on_open_ground += usize::from(extent.ground == Ground::Open);
        while self.quarantined_bytes > limit
            || self.quarantine.len() > MOST_QUARANTINED
            || self.quarantined_on_open_ground > space.most_waiting
        {
            self.end_oldest_quarantine();
        }
    }

    /// Returns whether there was any.
    pub(super) fn end_oldest_quarantine(&mut self) -> bool {
        let Some(oldest) = self.quarantine.pop_oldest() else { return false };
        let extent = oldest.extent.get();
        self.quarantined_bytes -= extent.all.len();
        self.quarantined_on_open_ground -= usize::from(extent.ground == Ground::Open);
        self.recycle(oldest);
        true
    }

    /// Lets any block have the addresses beyond `end`, unless they may have memory.
    pub(super) fn give_up_room(&mut self, record: &BlockRecord, end: usize) {
        if record.extent.get().warm.end <= end {
            // SAFETY: the caller knows that no block is there.
            unsafe {
                record
                    .change_extent(|extent| extent.split_off(self.space.config.page, end))
                    .give_back(self.space)
            };
        }
    }
}
