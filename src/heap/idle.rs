//! Takes from the homes the idle memory that the rule in `space` says is due.

use super::Heap;
use crate::block::{Claim, Request};
use crate::home::Caller;
use crate::report::{Failure, Violation};
use crate::space::Release;

impl Heap {
    /// Damage that this finds fails the call that has just made the block at `address`, so the block is freed.
    #[inline]
    pub(super) fn tend_idle_after(
        &self,
        caller: &mut Caller,
        request: Request,
        address: usize,
    ) -> Result<usize, Failure> {
        let undo =
            |_: &Violation| _ = self.free_in_its_home(caller, address, Claim::unsized_of(request.kind()));
        Ok(self.tend_idle().inspect_err(undo).map(|()| address)?)
    }

    /// For the end of each slow call, with no lock held. The pages of a new block have not been touched yet.
    #[inline]
    pub(super) fn tend_idle(&self) -> Result<(), Violation> {
        let caches = self.slab.caches;
        let (due, has_aged) = self.space.due_for_purge(caches.parked());
        if has_aged {
            caches.purge_parked(usize::MAX)?;
        }
        if due > 0 {
            // Parked slots are next in line, so they go last, and will be missed.
            let (lacking, parked) = (self.release(due, Release::Purge)?, caches.parked());
            if lacking > 0 && parked > 0 {
                self.space.idle.note_missed(lacking.min(parked));
                caches.purge_parked(parked.saturating_sub(lacking))?;
            }
        }
        match self.space.due_for_offer() {
            0 => Ok(()),
            due => self.release(due, Release::Offer).map(drop),
        }
    }

    /// Starts with the home that has more, and returns how many of the bytes neither had.
    #[cold]
    fn release(&self, mut due: usize, how: Release) -> Result<usize, Violation> {
        if 2 * self.large.idle() >= self.space.ledger.idle() {
            due = self.large.release(due, how);
        }
        Ok(self.large.release(self.slab.caches.bags.release(due, how)?, how))
    }
}
