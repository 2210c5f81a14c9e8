//! Gathers all that is known about a heap bug, and tells the log and the program's hook.

use super::{hook, started};
use crate::home::History;
use crate::options::{GuardPlace, Profile, Settings};
use crate::report::{self, Finding, Goal, NextStep, Noticed, Stack, Violation, repeats};

/// `is_fatal` says that the caller is about to abort. Otherwise most repeats of a bug are only counted.
#[inline(never)]
pub(super) fn announce(violation: &Violation, noticed: Noticed<'_>, stack: &Stack, is_fatal: bool) {
    let fingerprint = repeats::fingerprint(violation, noticed, stack);
    let count = repeats::count(fingerprint);
    let (freed_at, allocated_at, next_step, seed) = (None, None, None, None);
    let neighbour =
        started().and_then(|heap| report::Neighbour::of(violation, |address| heap.look_up(address)));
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
    #[cfg(not(ravelin_without = "fuzz"))]
    if let Some(fuzz) = heap.modes.fuzz {
        finding.seed = Some(fuzz.seed);
    }
    let history = finding.violation.block().and_then(|block| heap.history(block.start));
    if let Some(History { made_at, freed_at }) = &history {
        finding.allocated_at = Some(Stack::of_trace(made_at));
        finding.freed_at = freed_at.as_ref().map(Stack::of_trace);
    }
    finding.next_step = next_step(&heap.config.settings, finding.violation, history.is_some());
}

/// Nothing if the report tells all, or if the settings that would tell more are in force already.
fn next_step(settings: &Settings, violation: &Violation, has_history: bool) -> Option<NextStep> {
    const TIGHT: &str = "guard_sample=1,guard_place=tight";
    const BEFORE: &str = "guard_sample=1,guard_place=before";
    const TRAP: &str = if cfg!(ravelin_without = "trap") { "guard_sample=1" } else { "profile=trap" };
    let step = |goal, options| Some(NextStep { goal, options, is_locked: settings.locked });
    let guard = |place, options| match settings.guards_all() && settings.guard_place == place {
        // Only the slack of a strict alignment lies between such a block and its guard.
        true if has_history => None,
        true => step(Goal::Origin, Some(TRAP)),
        false => step(Goal::Access, Some(options)),
    };
    // A fuzz target is replayed, and has no guards for every block.
    let is_fuzzed = settings.profile == Profile::Fuzz;
    match violation {
        Violation::Overflow { .. } if !is_fuzzed => guard(GuardPlace::Tight, TIGHT),
        Violation::Underflow { .. } if !is_fuzzed => guard(GuardPlace::Before, BEFORE),
        Violation::StrayWrite { .. } if !is_fuzzed && cfg!(target_os = "linux") => step(Goal::Access, None),
        _ if has_history || settings.traps_all() || violation.block().is_none() => None,
        Violation::WriteAfterFree { .. } if !is_fuzzed => step(Goal::Access, Some(TRAP)),
        Violation::WriteAfterFree { .. }
        | Violation::Overflow { .. }
        | Violation::Underflow { .. }
        | Violation::DoubleFree { .. }
        | Violation::Faulted(_) => step(Goal::Origin, Some(TRAP)),
        _ => None,
    }
}
