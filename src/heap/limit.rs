//! What the heap does when the kernel refuses it memory.
//!
//! Addresses that are given up may come back for any class and any context. So that happens only at a real
//! limit on address space, and never because one request was too big.

use super::Heap;
use crate::block::Request;
use crate::home::Caller;
use crate::report::{Failure, Violation};
use crate::space::GRANULE;
use crate::sys::pages::{Access, Pages, align_up};

/// The kernel also refuses any one mapping that exceeds the machine's memory. It grants this many parts of it.
const PARTS: usize = 16;

/// The most that a small block may need, for a sub-bag, its guard and their metadata.
const SMALL_NEED: usize = 1 << 20;

impl Heap {
    #[cold]
    pub(super) fn place_after(
        &self,
        refusal: Failure,
        caller: &mut Caller,
        request: Request,
    ) -> Result<usize, Failure> {
        let is_over_limit = refusal == Failure::OverLimit;
        let mut outcome = if is_over_limit { Err(refusal) } else { self.place_at_the_limit(caller, request) };
        let mut attempt = || match self.place(caller, request) {
            Err(Failure::OutOfMemory) => self.place_at_the_limit(caller, request),
            outcome => outcome,
        };
        // What a mode holds back costs most to get, so it comes last, and a hopeless request does not ask for it.
        let span = request.size + request.align();
        let could_fit = || span <= self.space.mapped() || self.is_within_reach(span);
        let has_room = match outcome {
            Err(Failure::OverLimit) => self.modes.make_room_under_limit(request.size)?,
            Err(Failure::OutOfMemory) => self.modes.make_room(request.size, could_fit)?,
            _ => false,
        };
        if has_room {
            outcome = attempt();
            while outcome == Err(Failure::OutOfMemory)
                && self.lacks_addresses(needed_for(request))
                && self.modes.give_up_waiting()
            {
                outcome = attempt();
            }
        }
        outcome
    }

    /// Whether `memory_limit` may have kept a block from growing by `bytes`, and a mode has now made room.
    pub(super) fn has_made_room_to_grow(&self, bytes: usize) -> Result<bool, Violation> {
        Ok(bytes > 0 && self.space.ledger.would_refuse(bytes) && self.modes.make_room_under_limit(bytes)?)
    }

    fn place_at_the_limit(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        let mut outcome = Err(Failure::OutOfMemory);
        if self.space.unmap_unassigned() {
            outcome = self.place(caller, request);
        }
        let needed = needed_for(request);
        if outcome != Err(Failure::OutOfMemory) || !self.lacks_addresses(needed) {
            return outcome;
        }
        // Each home gives a little, and then twice as much, until the request fits or the home runs out.
        for home in self.homes().rev() {
            let mut wanted = needed / PARTS;
            loop {
                let given = home.give_up_addresses(caller, wanted)?;
                self.space.ledger.count_given_up(given);
                outcome = if given > 0 { self.place(caller, request) } else { outcome };
                if outcome != Err(Failure::OutOfMemory) {
                    return outcome;
                } else if given < wanted {
                    break;
                }
                wanted *= 2;
            }
        }
        outcome
    }

    /// Whether the heap's own addresses are what keeps it from getting `bytes` more.
    fn lacks_addresses(&self, bytes: usize) -> bool {
        self.is_within_reach(bytes) && is_at_a_limit(bytes)
    }

    /// Whether giving up every address without a block could make room for `bytes`.
    fn is_within_reach(&self, bytes: usize) -> bool {
        let unused = self.space.mapped().saturating_sub(self.space.ledger.held());
        let beyond = bytes.saturating_sub(unused + SMALL_NEED);
        beyond == 0 || Pages::could_map(align_up(beyond, GRANULE), Access::ReadWrite)
    }
}

fn needed_for(request: Request) -> usize {
    request.size + request.align() + SMALL_NEED
}

/// Whether the kernel refuses `bytes` in all, however they are divided.
fn is_at_a_limit(bytes: usize) -> bool {
    /// Covers the candidates of a magazine of big slots.
    const MARGIN: usize = 64 << 20;
    let part = align_up((bytes + MARGIN) / PARTS, GRANULE);
    let parts: [_; PARTS] = core::array::from_fn(|_| Pages::map(part, Access::ReadWrite));
    for probe in parts.into_iter().flatten() {
        // SAFETY: just mapped, and unused.
        let _ = unsafe { probe.unmap() };
    }
    parts.contains(&None)
}
