//! The next candidate is drawn one allocation early, so that all which that allocation reads can be fetched.
//!
//! A forked child must draw again, or it would repeat its parent's choice.

use super::Magazine;
use crate::bag::{STRIPE, Warden};
use crate::secret::Dice;
use crate::sys::cpu::Cpu;

/// How much of a wide slot is fetched. The processor's own prefetcher takes over from there.
const HEAD: usize = 1024;

impl Magazine {
    #[inline(always)]
    pub(in crate::cache) fn draw(&mut self, dice: Dice) {
        self.next = dice.below(self.candidates.into()) as u16;
    }

    /// Fetches the next candidate, and what the patrol comes to next.
    ///
    /// # Safety
    /// The magazine is not empty.
    #[inline(always)]
    pub(super) unsafe fn prefetch_next<C: Cpu>(&self, warden: Warden<C>) {
        // SAFETY: every index below is at most `floor`, where there is a spare, or was one just now.
        let at = |index: u16| unsafe { *self.slots.add(index.into()) };
        warden.prefetch(at(self.next));
        if warden.is_plain() {
            warden.prefetch_at(at(self.patrolled), 0);
            warden.prefetch_at(at(self.patrolled + 1), 0);
            return;
        }
        warden.prefetch_part(at(self.next), 0, HEAD);
        for step in [1, 2] {
            let slot = at((self.patrolled + step).min(self.floor - 1));
            warden.prefetch_part(slot, usize::from(self.stripe) * STRIPE, STRIPE);
        }
    }
}
