//! The homes that a block can have, and the one interface through which the heap uses them.

pub(crate) mod edges;
pub(crate) mod enclosure;
pub(crate) mod header;
pub(crate) mod large;
pub(crate) mod slab;

use crate::block::{Claim, Context, Lookup, Request, Resize};
use crate::report::{Failure, Violation};
use crate::space::Entry;
use crate::stats::{Stats, Totals};
use crate::sys::lock::Fork;
use crate::unwind::Trace;

/// What is known about one call, and the thread that makes it.
pub(crate) struct Caller {
    /// The call may change it to another of the pool.
    pub(crate) cache: Option<slab::Cache>,
    pub(crate) context: Context,
    /// The allocation is the one in so many that a home may take as a sample. The heap decides that.
    pub(crate) is_sample: bool,
}

impl Caller {
    pub(crate) fn with(cache: Option<slab::Cache>) -> Self {
        Self { cache, context: Context::UNKNOWN, is_sample: false }
    }
}

/// Where a block was made, and where it was freed if it was.
pub(crate) struct History {
    pub(crate) made_at: Trace,
    pub(crate) freed_at: Option<Trace>,
}

/// One way to place and check blocks. A heap bug comes back as an error, with no lock held.
///
/// Each `entry` is what the address map has for the `address` beside it, and names this home as its owner.
///
/// The heap sees a request only if the thread's cache has not served it. A home that needs more must say so
/// in `heap/modes.rs`, or take samples. Every free of its own blocks does reach it.
pub(crate) trait Home {
    /// Places a block, or gives nothing to leave it to the next home. The request is possible.
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<Option<usize>, Failure>;

    /// Judges a pointer from the metadata alone, checks its block, and frees it. A damaged block is retired.
    fn free(&self, caller: &mut Caller, entry: Entry, address: usize, claim: Claim) -> Result<(), Violation>;

    /// Resizes a block where it is, or says that it must move. A violation changes nothing.
    fn try_resize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation>;

    /// Says what lies at an address. It takes no lock and reads metadata only, so a signal handler may ask.
    fn look_up(&self, entry: Entry, address: usize) -> Lookup;

    /// Checks all that can be checked, while other threads go on. `found` runs with no lock held.
    fn verify(&self, found: &mut dyn FnMut(Violation));

    /// Adds this home's live blocks and its own counters.
    fn count(&self, stats: &mut Stats);

    /// Takes or releases every lock, outermost first.
    fn hold_locks(&self, fork: Fork);

    /// Adds the memory that this home does not charge to the ledger, in constant time.
    fn add_uncharged(&self, _totals: &mut Totals) {}

    /// Gives free memory back now, and returns whether there was any.
    fn trim(&self, _caller: &mut Caller) -> Result<bool, Violation> {
        Ok(false)
    }

    /// Unmaps about `wanted` bytes that hold no block, at a limit on address space. Returns how many went.
    fn give_up_addresses(&self, _caller: &mut Caller, _wanted: usize) -> Result<usize, Violation> {
        Ok(0)
    }

    /// The stacks that were recorded for the block at `address`. Takes no lock.
    fn history(&self, _address: usize) -> Option<History> {
        None
    }

    /// Lets a program that goes on after a fault use `address`, and returns whether that worked.
    fn forgive(&self, _address: usize) -> bool {
        false
    }
}
