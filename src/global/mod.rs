//! The one heap that the whole process shares.

mod announce;
mod background;
mod entry;
mod fault;
mod hook;
mod ladder;
mod life;
mod limit;
mod local;
mod modes;
mod operators;
mod slow;
mod status;

pub use entry::{allocate, allocate_in, free, reallocate, reallocate_with};
pub(crate) use fault::{before_main, watch_faults};
pub use hook::{Report, set_violation_hook};
#[cfg(target_env = "gnu")]
pub(crate) use life::apart_from_forks;
pub use life::watch_forks;
pub(crate) use life::{heap, serve_libc, started};
pub(crate) use modes::write_profile;
pub use modes::write_profile_file;
pub use operators::expect_foreign_operators;

use crate::block::Lookup;
use crate::heap::Heap;
use crate::home::Caller;
use crate::report::{Noticed, Stack, Violation};
use crate::sys::os::process;

/// Reports a heap bug, and returns only if the options say to go on.
#[inline(always)]
pub(crate) fn raise(violation: &Violation, operation: &str) {
    raise_as(violation, Noticed::In(operation));
}

#[cold]
#[inline(never)]
fn raise_as(violation: &Violation, noticed: Noticed<'_>) {
    let is_fatal = started().is_none_or(|heap| heap.config.settings.abort);
    announce::announce(violation, noticed, &Stack::of_caller(), is_fatal);
    if is_fatal {
        process::abort();
    }
}

/// Whether `enabled=off` has handed the process to the system's allocator.
pub(crate) fn is_disabled() -> bool {
    started().is_some_and(|heap| !heap.config.settings.enabled)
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
        raise_as(&violation, Noticed::InHeapCheck(operation));
    });
    count
}

pub(crate) fn trim() -> bool {
    while let Some(heap) = started() {
        match heap.trim(&mut Caller::with(local::cache())) {
            Ok(released) => return released,
            Err(violation) => raise(&violation, "trim()"),
        }
    }
    false
}
