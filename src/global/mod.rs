//! The one heap that the whole process shares.

mod fast;
mod fault;
mod hook;
mod life;
mod local;
mod operators;
mod owners;
mod slow;
#[cfg(not(ravelin_without = "typed"))]
mod typed;

pub use fast::{allocate, allocate_in, free, reallocate, reallocate_with};
pub(crate) use fault::watch_faults;
pub use hook::{Report, set_violation_hook};
#[cfg(target_env = "gnu")]
pub(crate) use life::apart_from_forks;
pub(crate) use life::{heap, serve_libc, started};
pub use operators::expect_foreign_operators;

use crate::block::Lookup;
use crate::heap::Heap;
use crate::home::Caller;
use crate::report::{self, Violation};
use crate::sys::os::process;

/// Reports a heap bug, and returns only if the options say to go on.
#[cold]
#[inline(never)]
pub(crate) fn raise(violation: &Violation, operation: &str) {
    report::print(violation, operation);
    if let Some(heap) = started() {
        fault::write_origin(heap, violation);
        #[cfg(not(ravelin_without = "fuzz"))]
        if let Some(fuzz) = heap.fuzz {
            fuzz.print_seed();
        }
        heap.space.ledger.count_violation();
    }
    hook::call(violation, operation);
    if started().is_none_or(|heap| heap.config.settings.abort) {
        process::abort();
    }
}

/// What lies at any address. Takes no lock, so it is safe in a signal handler.
#[inline(always)]
pub fn look_up(address: usize) -> Lookup {
    let Some(heap) = started() else { return Lookup::Foreign };
    heap.look_up(address)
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
        match heap.trim(&mut Caller::with(unsafe { local::existing_cache() })) {
            Ok(released) => return released,
            Err(violation) => raise(&violation, "trim()"),
        }
    }
    false
}
