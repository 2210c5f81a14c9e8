//! Gathers all that is known about a heap bug, and tells the log and the program's hook.

use super::{hook, started};
use crate::home::History;
use crate::report::{self, Noticed, Record, Stack, Violation, repeats};

/// `is_fatal` says that the caller is about to abort. Otherwise most repeats of a bug are only counted.
#[inline(never)]
pub(super) fn announce(violation: &Violation, noticed: Noticed<'_>, stack: &Stack, is_fatal: bool) {
    let fingerprint = repeats::fingerprint(violation, noticed, stack);
    let count = repeats::count(fingerprint);
    let (freed_at, allocated_at, suggests_trap, seed) = (None, None, false, None);
    let mut record =
        Record { violation, noticed, stack, freed_at, allocated_at, suggests_trap, seed, fingerprint, count };
    add_origin(&mut record);
    if is_fatal || repeats::is_worth_writing(count) {
        report::publish(&record, started().map(|heap| &heap.config.settings), is_fatal);
    }
    if let Some(heap) = started() {
        heap.space.ledger.count_violation();
    }
    hook::call(&record);
}

/// Adds where the block came from, or how to find that out.
#[inline(never)]
fn add_origin(record: &mut Record<'_>) {
    let Some(heap) = started() else { return };
    #[cfg(not(ravelin_without = "fuzz"))]
    if let Some(fuzz) = heap.fuzz {
        record.seed = Some(fuzz.seed);
    }
    let Some(block) = record.violation.block() else { return };
    if let Some(History { made_at, freed_at }) = heap.history(block.start) {
        record.allocated_at = Some(Stack::of_trace(&made_at));
        record.freed_at = freed_at.as_ref().map(Stack::of_trace);
    } else if cfg!(not(ravelin_without = "trap")) && !heap.config.settings.traps_all() {
        record.suggests_trap = matches!(
            record.violation,
            Violation::WriteAfterFree { .. }
                | Violation::Overflow { .. }
                | Violation::Underflow { .. }
                | Violation::DoubleFree { .. }
                | Violation::Faulted(_)
        );
    }
}
