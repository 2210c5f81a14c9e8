//! Gathers all that is known about a heap bug, and tells the log and the program's hook.

use super::{hook, started};
use crate::home::History;
use crate::report::{self, Finding, Neighbour, NextStep, Noticed, Stack, Violation, repeats};

/// `is_fatal` says that the caller is about to abort. Otherwise most repeats of a bug are only counted.
#[inline(never)]
pub(super) fn announce(violation: &Violation, noticed: Noticed<'_>, stack: &Stack, is_fatal: bool) {
    let fingerprint = repeats::fingerprint(violation, noticed, stack);
    let count = repeats::count(fingerprint);
    let (freed_at, allocated_at, next_step, seed) = (None, None, None, None);
    let neighbour = started().and_then(|heap| Neighbour::of(violation, |address| heap.look_up(address)));
    let mut finding = Finding {
        violation,
        neighbour,
        noticed,
        stack,
        freed_at,
        allocated_at,
        next_step,
        seed,
        fingerprint,
        count,
    };
    add_origin(&mut finding);
    if is_fatal || repeats::is_worth_writing(count) {
        report::publish(&finding, started().map(|heap| &heap.config.settings), is_fatal);
    }
    if let Some(heap) = started() {
        heap.space.ledger.count_violation();
    }
    hook::call(&finding);
    #[cfg(all(feature = "std", not(fuzzing)))]
    if let Some(heap) = started().filter(|_| is_fatal || repeats::is_worth_writing(count)) {
        report::publish_names(&finding, &heap.config.settings, is_fatal);
    }
}

/// Adds where the block came from, and how to find out more.
#[inline(never)]
fn add_origin(finding: &mut Finding<'_>) {
    let Some(heap) = started() else { return };
    finding.seed = heap.modes.seed_for_replay();
    let history = finding.violation.block().and_then(|block| heap.history(block.start));
    if let Some(History { made_at, freed_at }) = &history {
        finding.allocated_at = Some(Stack::of_trace(made_at));
        finding.freed_at = freed_at.as_ref().map(Stack::of_trace);
    }
    finding.next_step = NextStep::after(finding.violation, &heap.config.settings, history.is_some());
}
