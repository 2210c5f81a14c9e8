//! The next candidate is drawn one allocation early, so that all which that allocation reads can be fetched.
//!
//! A forked child must draw again, or it would repeat its parent's choice.

use super::Magazine;
use crate::home::slab::bag::{STRIPE, SlotOps};
use crate::secret::Dice;
use crate::sys::arch::Cpu;

/// How much of a wide slot is fetched. The processor's own prefetcher takes over from there.
const HEAD: usize = 1024;

impl Magazine {
    #[inline(always)]
    pub(in crate::home::slab::cache) fn draw(&mut self, dice: Dice) {
        self.next = dice.below(self.candidates.into()) as u16;
    }

    /// Fetches the next candidate, and what the patrol comes to next.
    ///
    /// # Safety
    /// The magazine is not empty.
    #[inline(always)]
    pub(super) unsafe fn prefetch_next<C: Cpu>(&self, ops: SlotOps<C>) {
        // SAFETY: every index below is at most `floor`, where there is a spare, or was one just now.
        let at = |index: u16| unsafe { *self.slots.add(index.into()) };
        ops.prefetch(at(self.next));
        if ops.is_plain() {
            ops.prefetch_at(at(self.patrolled), 0);
            ops.prefetch_at(at(self.patrolled + 1), 0);
            return;
        }
        ops.prefetch_part(at(self.next), 0, HEAD);
        for step in [1, 2] {
            let slot = at((self.patrolled + step).min(self.floor - 1));
            ops.prefetch_part(slot, usize::from(self.stripe) * STRIPE, STRIPE);
        }
    }
}
