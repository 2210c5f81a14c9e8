//! Freed mappings that keep their memory for the next block, while a program churns large blocks.
//!
//! They wait wiped and inaccessible. A mapping stays listed once it is taken, for as long as it has more
//! memory than its block needs, so that one limit bounds both.

use core::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use crate::block::Lookup;
use crate::secret::Random;

const CAPACITY: usize = 64;

/// No bigger block is kept. glibc maps such blocks afresh too.
const LARGEST: usize = 33 << 20;

/// The stock may always hold this many blocks like the last one: enough for the delay and the draw.
const FEWEST_BLOCKS: usize = 4;

/// What the stock saves follows the bytes that are freed, so it holds at most one in this many of the recent ones.
const TURNOVER_PER_BYTE: usize = 8;

/// A mapping waits for as many further frees as make this many bytes of its memory, within these bounds.
const DELAY_BYTES: usize = 512 << 10;
const DELAYS: (usize, usize) = (1, 16);

/// A mapping is drawn only if there are this many to draw from.
const CANDIDATES: usize = 2;

/// A mapping that this many frees have passed over is not wanted.
const PATIENCE: usize = 4 * CAPACITY;

/// A program churns from this score on. Each allocation that follows a free adds one, and a second halves it.
const CHURNING: usize = 8;
const HALF_LIFE_MS: u64 = 1000;

pub(super) struct Stock {
    /// Oldest first, each with the count of frees at its own.
    listed: [Option<(&'static Record, usize)>; CAPACITY + 1],
    frees: usize,
    /// Frees that no allocation has followed yet.
    unmatched: usize,
    score: usize,
    /// The bytes that were freed lately.
    turnover: usize,
    aged_at_ms: u64,
    /// The most memory of a block that was stocked lately.
    biggest: usize,
    /// The most that the heap has lately had in use.
    most_held: usize,
    /// The size that growing blocks have lately reached.
    pub(super) grown_to: usize,
    /// Bytes that were lately filled and then given back. New blocks may ask for as much in huge pages.
    pub(super) filled: usize,
}

impl Default for Stock {
    fn default() -> Self {
        let listed = [None; CAPACITY + 1];
        Self {
            listed,
            frees: 0,
            unmatched: 0,
            score: 0,
            turnover: 0,
            aged_at_ms: 0,
            biggest: 0,
            most_held: 0,
            grown_to: 0,
            filled: 0,
        }
    }
}

fn is_waiting(record: &Record) -> bool {
    matches!(record.header.look_up(), Lookup::Freed(_))
}

impl Stock {
    fn records(&self) -> impl Iterator<Item = (&'static Record, usize)> + Clone {
        self.listed.iter().map_while(|&listed| listed)
    }

    pub(super) fn is_churning(&self) -> bool {
        self.score >= CHURNING
    }

    pub(super) fn age(&mut self, now_ms: u64) {
        let halvings = (now_ms.saturating_sub(self.aged_at_ms) / HALF_LIFE_MS).min(63);
        if halvings > 0 {
            self.aged_at_ms = now_ms;
            for figure in [
                &mut self.score,
                &mut self.turnover,
                &mut self.biggest,
                &mut self.most_held,
                &mut self.grown_to,
                &mut self.filled,
            ] {
                *figure >>= halvings;
            }
        }
    }

    pub(super) fn note_allocation(&mut self) {
        if self.unmatched > 0 {
            self.unmatched -= 1;
            self.score = (self.score + 1).min(4 * CHURNING);
        }
    }

    /// Notes the free of a block that the caller has seized, and returns whether the stock wants its mapping.
    pub(super) fn note_free(&mut self, record: &'static Record, is_outgrown: bool) -> bool {
        let size = record.header.block().size;
        self.remove(record);
        self.frees += 1;
        if !is_outgrown {
            self.unmatched = (self.unmatched + 1).min(CAPACITY);
            self.turnover = self.turnover.saturating_add(size.min(LARGEST));
            if record.has_grown.get() && size <= LARGEST {
                self.grown_to = size.max(self.grown_to - self.grown_to / 16);
            }
        }
        self.is_churning() && !is_outgrown && size <= LARGEST.min(self.turnover / TURNOVER_PER_BYTE)
    }

    /// Lists a record that is not listed, and returns whether there was room.
    pub(super) fn push(&mut self, record: &'static Record) -> bool {
        self.biggest = self.biggest.max(record.spare.load(Relaxed));
        let place = self.listed.iter_mut().find(|place| place.is_none());
        place.map(|place| *place = Some((record, self.frees))).is_some()
    }

    pub(super) fn remove(&mut self, record: &'static Record) {
        let index = self.records().position(|(listed, _)| core::ptr::eq(listed, record));
        if let Some(rest @ [_, ..]) = index.and_then(|index| self.listed.get_mut(index..)) {
            rest[0] = None;
            rest.rotate_left(1);
        }
    }

    /// Draws one of the mappings that fit, whose delay is over and whose memory is nearest to `size`, and seizes it.
    pub(super) fn draw(
        &self,
        size: usize,
        fits: impl Fn(&Record) -> bool,
        random: &mut Random,
    ) -> Option<&'static Record> {
        let is_ready = |&(record, freed_at): &(&Record, usize)| {
            let delay = (DELAY_BYTES / record.spare.load(Relaxed).max(1)).clamp(DELAYS.0, DELAYS.1);
            is_waiting(record) && self.frees - freed_at >= delay && fits(record)
        };
        let distance = |record: Option<&Record>| {
            record.map_or(usize::MAX, |record| record.spare.load(Relaxed).abs_diff(size))
        };
        let mut nearest = [None; CANDIDATES];
        for (record, _) in self.records().filter(is_ready) {
            let farthest = nearest.iter_mut().max_by_key(|other| distance(**other))?;
            if distance(Some(record)) < distance(*farthest) {
                *farthest = Some(record);
            }
        }
        nearest.iter().all(Option::is_some).then_some(())?;
        let record = (*nearest.get(random.below(CANDIDATES))?)?;
        record.header.mark_unused();
        Some(record)
    }

    pub(super) fn spare_bytes(&self) -> usize {
        self.records().map(|(record, _)| record.spare.load(Relaxed)).sum()
    }

    /// Marks the oldest records that no thread has seized as offered, until at most `most` bytes are not.
    pub(super) fn offer_above(&self, most: usize, offer: impl Fn(&Record)) {
        let firm = self.records().map(|(record, _)| record).filter(|record| !record.is_offered.load(Relaxed));
        let mut bytes: usize = firm.clone().map(|record| record.spare.load(Relaxed)).sum();
        for record in firm.filter(|record| record.header.look_up() != Lookup::Unused) {
            if bytes <= most {
                break;
            }
            bytes = bytes.saturating_sub(record.spare.load(Relaxed));
            record.is_offered.store(true, Relaxed);
            offer(record);
        }
    }

    /// The memory that the stock may hold, given the option `retain` and the bytes that the heap has in use.
    ///
    /// What a program has freed since its last peak is likely to be needed for the next, and adds nothing to it.
    pub(super) fn limit(&mut self, retain: usize, held: usize) -> usize {
        self.most_held = self.most_held.max(held);
        let fewest = FEWEST_BLOCKS * self.biggest;
        let most = retain
            .max(fewest + (self.most_held - held).min(2 * fewest))
            .min(self.turnover / TURNOVER_PER_BYTE);
        if self.is_churning() && retain > 0 { most } else { 0 }
    }

    /// Unlists the oldest record that no thread has seized, if the stock holds too much or it is not wanted.
    pub(super) fn evict_above(&mut self, limit: usize) -> Option<&'static Record> {
        let is_over = limit == 0 || self.listed[CAPACITY].is_some() || self.spare_bytes() > limit;
        let (oldest, freed_at) =
            self.records().find(|(record, _)| record.header.look_up() != Lookup::Unused)?;
        (is_over || self.frees - freed_at > PATIENCE).then(|| {
            self.remove(oldest);
            oldest
        })
    }
}
