//! The patrol across buckets. A dangling pointer's slot may wait in a bucket that no longer allocates.

use super::thread::TURN;
use super::{Cache, Caches};
use crate::config::Class;
use crate::report::Violation;

/// With buckets, a turn has about this many allocations. It varies, so that no size always escapes its end.
const SHORT_TURN: usize = 192;

/// The slots that each such turn checks, in all the other buckets together.
const SLOTS_A_TURN: usize = 64;

impl Caches {
    /// Starts a short turn by checking slots that were freed lately in the other buckets of `class`.
    pub(crate) fn patrol_other_buckets(&self, cache: &mut Cache, class: &Class) -> Result<(), Violation> {
        let length = SHORT_TURN / 2 + cache.random.below(SHORT_TURN);
        cache.shorten_turn(TURN - length as i32);
        let classes = &self.bags.space.config.classes;
        let others = classes.in_other_buckets(class).filter(|other| self.bags.is_used(other));
        let steps = if class.neighbours == 0 { 0 } else { SLOTS_A_TURN / others.clone().count().max(1) };
        for other in others {
            let supply = self.supply(other, cache.lane);
            cache.magazine(other.id).0.patrol_ring(supply, steps)?;
            self.shared(other).try_lock().map_or(Ok(()), |mut shared| shared.patrol_ring(supply, steps))?;
        }
        Ok(())
    }
}
