//! What paces the allocations of one magazine: its turns of housekeeping, its samples, and its generator.

use crate::secret::Random;
use crate::space::Space;

/// A turn has this many allocations.
const LENGTH: usize = 1024;

/// With buckets it has about this many. The number varies, so that no size always escapes its end.
const SHORT_LENGTH: usize = 192;

/// A slow call counts as this many, so that a program with few but big blocks keeps house too.
const SLOW_CALL: u32 = 8;

/// The quick way counts down to the nearer of the two events, and leaves that allocation to the heap.
#[repr(C)]
pub(crate) struct Turn {
    pub(crate) random: Random,
    /// The allocations that the quick way may still make.
    quick: u32,
    /// The allocations after those, until the turn ends and until the next sample.
    until_end: u32,
    until_sample: usize,
}

impl Turn {
    /// Starts in the middle of a turn and of a gap between samples, so that a class with few blocks has its share.
    pub(crate) fn new(space: &Space) -> Self {
        let mut turn = Self { random: space.random(), quick: 0, until_end: 0, until_sample: 0 };
        let length = turn.draw_length(space);
        turn.until_end = 1 + turn.random.below(length as usize) as u32;
        turn.until_sample = turn.draw_gap(space).min(turn.draw_gap(space));
        turn
    }

    #[inline(always)]
    pub(crate) fn allows_quick(&self) -> bool {
        self.quick != 0
    }

    /// Call this only if the turn [allows](Self::allows_quick) it.
    #[inline(always)]
    pub(crate) fn count_quick(&mut self) {
        self.quick -= 1;
    }

    /// Counts a slow call, and returns whether the turn is over. The next then starts, with a new generator.
    pub(crate) fn count_slow(&mut self, space: &Space) -> bool {
        self.change(|turn| {
            turn.until_end = turn.until_end.saturating_sub(SLOW_CALL);
            let is_over = turn.until_end == 0;
            if is_over {
                turn.random = space.random();
                turn.until_end = turn.draw_length(space);
            }
            is_over
        })
    }

    /// Counts an allocation that was not quick, and returns whether it is a sample.
    pub(crate) fn takes_sample(&mut self, space: &Space) -> bool {
        self.change(|turn| {
            let next = turn.until_sample.checked_sub(1);
            turn.until_sample = next.unwrap_or_else(|| turn.draw_gap(space));
            next.is_none()
        })
    }

    /// Replaces the generator and all that was drawn from it, so that a forked child shares no choice.
    pub(crate) fn start_over(&mut self, space: &Space) {
        *self = Self::new(space);
    }

    /// Runs `work` with the quick way's allowance added back to both counts, and then makes a new one.
    fn change<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.until_end += self.quick;
        self.until_sample += self.quick as usize;
        let outcome = work(self);
        self.quick = self.until_sample.min(self.until_end as usize) as u32;
        self.until_end -= self.quick;
        self.until_sample -= self.quick as usize;
        outcome
    }

    fn draw_length(&mut self, space: &Space) -> u32 {
        let has_buckets = space.config.settings.buckets > 1;
        (if has_buckets { SHORT_LENGTH / 2 + self.random.below(SHORT_LENGTH) } else { LENGTH }) as u32
    }

    fn draw_gap(&mut self, space: &Space) -> usize {
        match space.config.settings.sample_rate() {
            0 => usize::MAX,
            rate => self.random.below(2 * rate - 1),
        }
    }
}
