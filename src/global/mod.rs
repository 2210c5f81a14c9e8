//! The one heap that the whole process shares.

mod fast;
mod fault;
mod hook;
mod life;
mod local;
mod slow;
mod typed;

pub use fast::{allocate, free, reallocate, reallocate_with};
pub use hook::{Report, set_violation_hook};
pub(crate) use life::{heap, serve_libc, started};
pub use typed::allocate_in;

use crate::block::Sighting;
use crate::heap::Heap;
use crate::report::{self, Violation};
use crate::sys::process;

/// Reports a heap bug, and returns only if the options say to go on.
#[cold]
#[inline(never)]
pub(crate) fn raise(violation: &Violation, operation: &str) {
    report::print(violation, operation);
    if let Some(heap) = started() {
        fault::write_origin(heap, violation);
        heap.fuzz.inspect(|arena| arena.print_seed());
        heap.space.ledger.count_violation();
    }
    hook::call(violation, operation);
    if started().is_none_or(|heap| heap.config.settings.abort) {
        process::abort();
    }
}

/// What lies at any address. Takes no lock, so it is safe in a signal handler.
#[inline(always)]
pub fn sight(address: usize) -> Sighting {
    let Some(heap) = started() else { return Sighting::Foreign };
    heap.sight(address)
}

/// Reports all damage, and returns how many reports that made.
pub(crate) fn verify_in(heap: &Heap, operation: &str) -> usize {
    let mut count = 0;
    heap.verify(&mut |violation| {
        count += 1;
        raise(&violation, operation);
    });
    count
}

pub(crate) fn trim() -> bool {
    while let Some(heap) = started() {
        // SAFETY: the reference ends with the call.
        match heap.trim(unsafe { local::existing_cache() }) {
            Ok(released) => return released,
            Err(violation) => raise(&violation, "trim()"),
        }
    }
    false
}
