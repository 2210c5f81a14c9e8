//! The slow checks on a magazine's slots.

use super::{Magazine, Supply};
use crate::home::slab::bag::STRIPE;
use crate::report::Violation;

impl Magazine {
    /// Checks `steps` stripes, the spares' too, for a class that may not be allocating any more.
    pub(in crate::home::slab::cache) fn patrol(
        &mut self,
        supply: Supply<'_>,
        visit: usize,
        steps: usize,
    ) -> Result<(), Violation> {
        let (held, stripes) = (self.held(), supply.class.slot().div_ceil(STRIPE));
        let steps = steps.min(held.len());
        let Some(lap) = (visit * steps).checked_div(held.len()) else { return Ok(()) };
        let on_lap = |lap: usize| held.iter().zip(core::iter::repeat(lap % stripes * STRIPE));
        let mut in_turn = on_lap(lap).skip(visit * steps % held.len()).chain(on_lap(lap + 1)).take(steps);
        for (&slot, from) in in_turn.clone() {
            supply.ops().prefetch_stripe(slot, from);
        }
        if in_turn.all(|(&slot, from)| supply.ops().stripe_is_clean(slot, from)) {
            Ok(())
        } else {
            self.investigate(supply)
        }
    }

    /// Checks the next `count` slots of the ring in full, passing over those that never held a block.
    pub(in crate::home::slab::cache) fn patrol_ring(
        &mut self,
        supply: Supply<'_>,
        count: usize,
    ) -> Result<(), Violation> {
        let ring = self.held().get(self.candidates.into()..self.floor.into()).unwrap_or_default();
        let from = usize::from(self.ring_patrolled).min(ring.len());
        let in_turn = (from..ring.len()).chain(0..from).zip(ring.iter().skip(from).chain(ring));
        let (ops, mut next, mut is_clean) = (supply.ops(), from, true);
        for (_, &slot) in in_turn.clone().take(count) {
            ops.prefetch_stripe(slot, 0);
        }
        for (index, &slot) in in_turn.filter(|&(_, &slot)| ops.is_vacated(slot)).take(count) {
            is_clean &= (0..supply.class.slot()).step_by(STRIPE).all(|from| ops.stripe_is_clean(slot, from));
            next = index + 1;
        }
        self.ring_patrolled = next as u16;
        if is_clean { Ok(()) } else { self.investigate(supply) }
    }

    /// Releases the pages inside the slots, which stay in place.
    pub(in crate::home::slab::cache) fn purge(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        if self.held().iter().all(|&slot| supply.ops().purge_slot(slot)) {
            Ok(())
        } else {
            self.investigate(supply)
        }
    }

    /// Checks every slot in full. The first that is damaged is retired, and the others go to the bag.
    #[cold]
    pub(super) fn investigate(&mut self, supply: Supply<'_>) -> Result<(), Violation> {
        self.suspect = false;
        let held = self.held();
        for (index, &slot) in held.iter().enumerate() {
            if let Err(violation) = supply.ops().check_or_retire(slot) {
                supply.give_back(held.get(..index).unwrap_or_default(), self.top() - usize::from(self.floor));
                supply.give_back(held.get(index + 1..).unwrap_or_default(), 0);
                self.forget(supply);
                return Err(violation);
            }
        }
        Ok(())
    }
}
