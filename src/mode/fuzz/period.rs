//! The checks at the end of a period, whose cost follows the period's work and not the heap's size.

use super::allocate::{Fuzz, State, is_input};
use super::chunk::FENCE;
use super::guard::Guarding;
use crate::block::Block;
use crate::report::Violation;

/// How many older blocks of each list an input checks, besides one for each block that it touched.
const PATROL: usize = 32;

/// Takes a heap bug and what noticed it. It runs with no lock held.
pub(crate) type Found<'a> = &'a mut dyn FnMut(Violation, &'static str);

/// What an input left behind.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// The first of its blocks that are still live.
    pub(crate) survivor: Option<Block>,
    /// How many more blocks are live than before it.
    pub(crate) growth: usize,
    /// See [`State::unclaimed`].
    pub(crate) unclaimed: Option<Violation>,
}

impl Fuzz {
    pub(crate) fn begin_input(&self, found: Found<'_>) {
        self.turn(true, found);
    }

    pub(crate) fn end_input(&self, found: Found<'_>) -> Leftovers {
        self.turn(false, found)
    }

    uninstrumented! {
        fn turn(&self, begins: bool, found: Found<'_>) -> Leftovers {
            let mut leftovers = Leftovers::default();
            let mut held = self.state.enter();
            if let Some(state) = &mut held {
                state.running = if begins { state.running + 1 } else { state.running.saturating_sub(1) };
            }
            // Another thread may turn the period while a report is made.
            while let Some(state) = &mut held && is_input(state.period) != (state.running > 0) {
                if let Err((violation, operation)) = self.close_period(state, &mut leftovers) {
                    drop(held);
                    found(violation, operation);
                    held = self.state.enter();
                }
            }
            leftovers
        }
    }

    /// After an error the period goes on, and the next call does not meet the same damage.
    #[inline(always)]
    fn close_period(
        &self,
        state: &mut State,
        leftovers: &mut Leftovers,
    ) -> Result<(), (Violation, &'static str)> {
        const CHECK: [&str; 2] = ["the check before an input", "the check after the input"];
        const LATE: &str = "a patrol of long-lived blocks, so an earlier input may be to blame";
        let (for_input, touched) = (is_input(state.period), state.fresh.len + state.freed.len);
        let check = |violation| (violation, CHECK[usize::from(for_input)]);

        while state.freed.len > 0 {
            state.release_oldest().map_err(check)?;
        }
        for slot in state.fresh.iter() {
            slot.check_fences(slot.bytes(), usize::MAX).map_err(check)?;
        }
        for list in state.older.iter_mut().filter(|_| for_input) {
            let sees_all = list.len <= PATROL + touched;
            for _ in 0..list.len.min(PATROL + touched) {
                let Some(slot) = list.first() else { break };
                list.remove(slot);
                list.push_last(slot);
                let damage = slot.check_fences(slot.bytes(), FENCE);
                damage.map_err(|violation| if sees_all { check(violation) } else { (violation, LATE) })?;
            }
        }

        *leftovers = Leftovers {
            survivor: state.fresh.first().map(|slot| slot.header.block()),
            growth: state.fresh.len.saturating_sub(core::mem::take(&mut state.older_freed)),
            unclaimed: if for_input { state.unclaimed.take() } else { None },
        };
        let older = &mut state.older[usize::from(for_input)];
        let was_over_limit = self.is_over_limit(older.bytes);
        // The next patrol starts with these: the newest blocks are the likeliest to be in use.
        while let Some(slot) = state.fresh.last() {
            state.fresh.remove(slot);
            older.push_first(slot);
        }
        state.made = [0; 256];
        state.guarding = Guarding::default();
        state.period += 1;
        if for_input && !was_over_limit && self.is_over_limit(older.bytes) {
            return Err(check(Violation::Hoard { limit: self.settings().memory_limit }));
        }
        Ok(())
    }
}
