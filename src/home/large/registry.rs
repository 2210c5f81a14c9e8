//! All records of large blocks: those in use, in the stock or in quarantine, and those to use again.

use super::record::Record;
use super::stock::Stock;
use crate::space::Space;

/// Each quarantined block can cut a mapping in three.
const MOST_QUARANTINED: usize = 1024;

#[derive(Default)]
pub(super) struct Registry {
    pub(super) newest: Option<&'static Record>,
    pub(super) stock: Stock,
    unused: Option<&'static Record>,
    /// The quarantine's oldest and newest record.
    ends: Option<(&'static Record, &'static Record)>,
    quarantined: usize,
    quarantined_bytes: usize,
}

impl Registry {
    /// A record that is the caller's.
    pub(super) fn new_record(&mut self, space: &Space) -> Option<&'static Record> {
        if let Some(record) = self.unused {
            self.unused = record.next.take();
            return Some(record);
        }
        self.newest = Some(space.keep(Record::after(self.newest))?);
        self.newest
    }

    pub(super) fn recycle(&mut self, record: &'static Record) {
        record.header.mark_unused();
        record.next.set(self.unused.replace(record));
    }

    pub(super) fn quarantine(&mut self, record: &'static Record) {
        if let Some((_, newest)) = self.ends {
            newest.next.set(Some(record));
        }
        self.ends = Some((self.ends.map_or(record, |(oldest, _)| oldest), record));
        self.quarantined += 1;
        self.quarantined_bytes += record.mapping.get().all.len();
    }

    /// Takes the oldest record out of the quarantine, if that holds more than `bytes` or too many.
    pub(super) fn evict_above(&mut self, bytes: usize) -> Option<&'static Record> {
        let (oldest, newest) =
            self.ends.filter(|_| self.quarantined_bytes > bytes || self.quarantined > MOST_QUARANTINED)?;
        self.ends = oldest.next.take().map(|next| (next, newest));
        self.quarantined -= 1;
        self.quarantined_bytes -= oldest.mapping.get().all.len();
        Some(oldest)
    }
}
