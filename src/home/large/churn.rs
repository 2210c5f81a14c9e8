//! Whether the program keeps freeing and making large blocks. Only then is their delay a short one.

use crate::sys::os::clock;

/// A program churns from this score on. Each allocation that follows a free adds one, and a second halves it.
const CHURNING: usize = 8;
const HALF_LIFE_MS: u64 = 1000;
const HIGHEST: usize = 8 * CHURNING;

#[derive(Default)]
pub(super) struct Churn {
    /// Frees that no allocation has followed yet.
    unmatched: usize,
    score: usize,
    aged_at_ms: u64,
}

impl Churn {
    pub(super) fn note_free(&mut self) {
        self.unmatched = (self.unmatched + 1).min(HIGHEST);
    }

    pub(super) fn note_allocation(&mut self) {
        if self.unmatched > 0 {
            self.unmatched -= 1;
            self.score = (self.score + 1).min(HIGHEST / 2);
        }
    }

    pub(super) fn is_on(&mut self) -> bool {
        let now = clock::now_ms().unwrap_or(0);
        let halvings = (now.saturating_sub(self.aged_at_ms) / HALF_LIFE_MS).min(63);
        if halvings > 0 {
            (self.aged_at_ms, self.score) = (now, self.score >> halvings);
        }
        self.score >= CHURNING
    }
}
