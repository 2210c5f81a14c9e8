//! For a magazine that is used too seldom to stay in the processor's cache.

use super::Magazine;
use crate::bag::Warden;
use crate::secret::Dice;
use crate::sys::cpu::Cpu;

impl Magazine {
    /// Fetches what the next allocation will read, if it chooses by `which`.
    ///
    /// # Safety
    /// The magazine is not empty.
    #[inline(always)]
    pub(in crate::cache) unsafe fn prefetch_next<C: Cpu>(&self, warden: Warden<C>, which: Dice) {
        let patrolled = usize::from(self.patrolled);
        // SAFETY: the candidates and the patrol's place lie below `floor`.
        let at = |index: usize| unsafe { *self.slots.add(index) };
        warden.prefetch(at(which.below(self.candidates.into())));
        warden.prefetch_at(at(patrolled), 0);
        warden.prefetch_at(at((patrolled + 1).min(self.top() - 1)), 0);
    }
}
