//! The seam between the slab and whatever decides which free slot a block gets, and when.

use super::bag::Vacated;
use crate::block::Request;
use crate::config::Class;
use crate::home::Caller;
use crate::report::{Failure, Violation};
use crate::stats::Stats;
use crate::sys::lock::Fork;

/// [`Caches`](super::Caches) is the usual one. A mode may stand in its place, or wrap it.
pub(crate) trait Policy: Sync {
    /// Puts a block in a slot of `class`.
    ///
    /// # Safety
    /// The class was chosen for the request.
    unsafe fn allocate(
        &self,
        caller: &mut Caller,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure>;

    /// Takes a slot whose block has just been freed.
    ///
    /// # Safety
    /// The slot is of this class, and of this heap.
    unsafe fn accept(&self, caller: &mut Caller, class: &'static Class, slot: Vacated);

    /// Counts a slow call about `class`. If that ends a turn, keeps house and returns true.
    fn take_turn(&self, caller: &mut Caller, class: &'static Class) -> Result<bool, Violation>;

    /// Counts an allocation of `class` that the quick way did not serve, and returns whether it is a sample.
    fn takes_sample(&self, caller: &mut Caller, class: &'static Class) -> bool;

    /// Gives the bags what it can spare without shortening any wait.
    fn trim(&self, caller: &mut Caller) -> Result<(), Violation>;

    /// Gives the bags all that it can, since address space has run out.
    fn drain(&self, caller: &mut Caller);

    /// In a forked child: replaces every generator before its next use.
    fn diverge(&self, caller: &Caller);

    /// Takes or releases its locks, which come before those of the bags.
    fn hold_locks(&self, _fork: Fork) {}

    fn count(&self, _stats: &mut Stats) {}

    /// Whether a block that has a class must get a slot, even where a mapping would serve it better.
    fn needs_slots(&self) -> bool {
        false
    }
}
