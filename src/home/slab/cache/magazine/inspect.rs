//! The slow checks on a magazine's slots.

use super::{Magazine, Supply};
use crate::report::Violation;

/// A turn reads this much of so many slots in each magazine that it visits.
const SPAN: usize = 512;
const SLOTS: usize = 8;

impl Magazine {
    /// Checks a few slots, the spares too, for a class that may not be allocating any more.
    pub(in crate::home::slab::cache) fn patrol(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        let mut patrol = self.slow_patrols[0];
        let suspect = patrol.tend(supply.ops(), self.held(), SLOTS, SPAN);
        self.slow_patrols[0] = patrol;
        if suspect.is_none() { Ok(()) } else { self.investigate(supply) }
    }

    /// Checks the next `count` slots of the ring in full.
    pub(in crate::home::slab::cache) fn patrol_ring(
        &mut self,
        supply: Supply<'_>,
        count: usize,
    ) -> Result<(), Violation> {
        let mut patrol = self.slow_patrols[1];
        let ring = self.held().get(self.candidates.into()..self.floor.into()).unwrap_or_default();
        let suspect = patrol.tend(supply.ops(), ring, count, supply.class.slot());
        self.slow_patrols[1] = patrol;
        if suspect.is_none() { Ok(()) } else { self.investigate(supply) }
    }

    /// Releases the pages inside the slots, which stay in place.
    pub(in crate::home::slab::cache) fn purge(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        if self.held().iter().all(|&slot| supply.ops().purge_slot(slot)) {
            Ok(())
        } else {
            self.investigate(supply)
        }
    }

    /// Checks every slot in full. The first that is damaged is retired, and a spare takes its place.
    #[cold]
    pub(super) fn investigate(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        self.suspect = false;
        let mut outcomes = self.held().iter().map(|&slot| supply.ops().check_or_retire(slot)).enumerate();
        let Some((index, damage)) = outcomes.find(|(_, outcome)| outcome.is_err()) else { return Ok(()) };
        self.replace_retired(supply, index);
        damage
    }
}
