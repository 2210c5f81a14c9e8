//! The fast path counts allocations down to one event. This makes that the nearer of two: the end of
//! the thread's turn, and its next sample.
//!
//! `after_countdown` is the distance from the end of the turn to the sample. Each keeps its own count, so
//! that samples bring no extra turns.

use super::Cache;
use super::thread::TURN;

/// More allocations than any thread makes.
const NEVER: i64 = 1 << 62;

impl Cache {
    /// Draws the distance to the next sample, so that one allocation in `rate` is one. Zero is none.
    pub(super) fn plan_sample(&mut self, rate: usize) {
        let gap = if rate == 0 { NEVER } else { self.random.below(2 * rate - 1) as i64 };
        self.count_to(self.before_turn(), gap);
    }

    fn before_sample(&self) -> i64 {
        i64::from(self.countdown) + self.after_countdown.max(0)
    }

    fn before_turn(&self) -> i32 {
        self.countdown - self.after_countdown.min(0) as i32
    }

    fn count_to(&mut self, before_turn: i32, before_sample: i64) {
        self.countdown = before_sample.min(before_turn.into()) as i32;
        self.after_countdown = before_sample - i64::from(before_turn);
    }

    pub(super) fn start_turn(&mut self) {
        self.count_to(TURN, self.before_sample().max(0));
    }

    /// Brings the end of the turn nearer, but not the sample.
    pub(super) fn shorten_turn(&mut self, allocations: i32) {
        self.count_to((self.before_turn() - allocations).max(-1), self.before_sample());
    }

    /// Makes the next allocation start with housekeeping, and so with a new generator.
    pub(crate) fn end_turn(&mut self) {
        self.count_to(-1, self.before_sample());
    }

    /// Whether this allocation is a sample. `counted` says that the fast path has seen it.
    pub(crate) fn take_sample(&mut self, rate: usize, counted: bool) -> bool {
        self.count_to(self.before_turn(), self.before_sample() - i64::from(!counted));
        let is_due = self.before_sample() < 0;
        if is_due {
            self.plan_sample(rate);
        }
        is_due
    }
}
