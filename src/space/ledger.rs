//! A heap's running totals. They change once per batch of slots or large block, never on the fast path.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::report::Failure;

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Ledger {
    /// Bytes of large blocks, and of slots that are live or among a cache's spares.
    held: AtomicUsize,
    peak: AtomicUsize,
    /// Bytes that hold no block, but have memory: free slots in the bags, and warm pages of large blocks.
    idle: AtomicUsize,
    /// The part of those that the system may take.
    offered: AtomicUsize,
    violations: AtomicUsize,
    given_up: AtomicUsize,
    limit: usize,
}

impl Ledger {
    /// A `limit` of zero is none.
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit: if limit == 0 { usize::MAX } else { limit }, ..Self::default() }
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<(), Failure> {
        let add = |held: usize| held.checked_add(bytes).filter(|&sum| sum <= self.limit);
        self.held.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| Failure::OverLimit)
    }

    pub(crate) fn would_refuse(&self, bytes: usize) -> bool {
        self.held().saturating_add(bytes) > self.limit
    }

    /// For memory that is there already.
    pub(crate) fn charge_past_limit(&self, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn refund(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
    }

    /// Call once the memory for a charge is there, so that a failed request sets no record.
    pub(crate) fn note_peak(&self) {
        if self.held() > self.peak() {
            self.peak.fetch_max(self.held(), Relaxed);
        }
    }

    pub(crate) fn add_idle(&self, bytes: usize) {
        self.idle.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn remove_idle(&self, bytes: usize) {
        self.idle.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn change_offered(&self, from: usize, to: usize) {
        if from != to {
            self.offered.fetch_add(to.wrapping_sub(from), Relaxed);
        }
    }

    pub(crate) fn offered(&self) -> usize {
        self.offered.load(Relaxed)
    }

    pub(crate) fn count_violation(&self) {
        self.violations.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_given_up(&self, bytes: usize) {
        self.given_up.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn given_up(&self) -> usize {
        self.given_up.load(Relaxed)
    }

    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub(crate) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub(crate) fn idle(&self) -> usize {
        self.idle.load(Relaxed)
    }

    pub(crate) fn violations(&self) -> usize {
        self.violations.load(Relaxed)
    }

    /// The totals that `ravelin status` reads from outside, by the names that it knows them by.
    pub(crate) fn counters(&self) -> [(&'static str, &AtomicUsize); 5] {
        [
            ("held_bytes", &self.held),
            ("peak_bytes", &self.peak),
            ("idle_bytes", &self.idle),
            ("given_up_bytes", &self.given_up),
            ("reports", &self.violations),
        ]
    }
}
