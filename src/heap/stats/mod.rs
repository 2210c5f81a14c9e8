//! Gathers the statistics from the ledger and from every home.

#[cfg(test)]
mod tests;

use super::Heap;
use crate::stats::{Stats, Totals};

impl Heap {
    /// Takes constant time.
    pub(crate) fn totals(&self) -> Totals {
        let ledger = &self.space.ledger;
        let mut totals = Totals { held: ledger.held(), idle: ledger.idle(), peak: ledger.peak() };
        for home in self.homes() {
            home.add_uncharged(&mut totals);
        }
        // A thread that has just set a record may not have noted it yet.
        Totals { peak: totals.peak.max(totals.held), ..totals }
    }

    /// Fills a default value in place, since a second one might not fit a small stack.
    pub(crate) fn count(&self, stats: &mut Stats) {
        for home in self.homes() {
            home.count(stats);
        }
        let (space, Totals { held, idle, peak }) = (self.space, self.totals());
        (stats.held_bytes, stats.peak_bytes, stats.resident_bytes) = (held, peak, held + idle);
        stats.mapped_bytes = space.mapped();
        stats.guards_placed = space.guards.placed();
        stats.guards_skipped = space.guards.skipped();
        stats.guard_markers = space.guards.uses_markers();
        stats.given_up_bytes = space.ledger.given_up();
        stats.violations = space.ledger.violations();
    }
}
