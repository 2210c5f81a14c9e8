//! Gathers all that is known about a heap bug, and tells the log and the program's hook.

use super::{hook, started};
use crate::block::Block;
use crate::heap::Heap;
use crate::home::History;
use crate::mode::guarded;
use crate::options::Profile;
use crate::report::{self, Finding, Noticed, Stack, Violation, repeats};

/// `is_fatal` says that the caller is about to abort. Otherwise most repeats of a bug are only counted.
#[inline(never)]
pub(super) fn announce(violation: &Violation, noticed: Noticed<'_>, stack: &Stack, is_fatal: bool) {
    let fingerprint = repeats::fingerprint(violation, noticed, stack);
    let count = repeats::count(fingerprint);
    let (freed_at, allocated_at, next_step, seed) = (None, None, None, None);
    let mut finding =
        Finding { violation, noticed, stack, freed_at, allocated_at, next_step, seed, fingerprint, count };
    add_origin(&mut finding);
    if is_fatal || repeats::is_worth_writing(count) {
        report::publish(&finding, started().map(|heap| &heap.config.settings), is_fatal);
    }
    if let Some(heap) = started() {
        heap.space.ledger.count_violation();
    }
    hook::call(&finding);
}

/// Adds where the block came from, or how to find that out.
#[inline(never)]
fn add_origin(finding: &mut Finding<'_>) {
    let Some(heap) = started() else { return };
    #[cfg(not(ravelin_without = "fuzz"))]
    if let Some(fuzz) = heap.modes.fuzz {
        finding.seed = Some(fuzz.seed);
    }
    let Some(block) = finding.violation.block() else { return };
    if let Some(History { made_at, freed_at }) = heap.history(block.start) {
        finding.allocated_at = Some(Stack::of_trace(&made_at));
        finding.freed_at = freed_at.as_ref().map(Stack::of_trace);
    } else {
        finding.next_step = next_step(heap, finding.violation, block);
    }
}

fn next_step(heap: &Heap, violation: &Violation, block: Block) -> Option<&'static str> {
    let settings = &heap.config.settings;
    let could_be_guarded =
        settings.profile != Profile::Fuzz && block.size <= guarded::largest(heap.config.page);
    match violation {
        Violation::Overflow { .. } | Violation::Underflow { .. } if could_be_guarded => {
            Some(match settings.guard_sample {
                1 => "to stop at the access: raise guard_stock in RAVELIN_OPTIONS",
                _ => "to stop at the access: RAVELIN_OPTIONS=guard_sample=1",
            })
        }
        _ if cfg!(ravelin_without = "trap") || settings.traps_all() => None,
        Violation::WriteAfterFree { .. }
        | Violation::Overflow { .. }
        | Violation::Underflow { .. }
        | Violation::DoubleFree { .. }
        | Violation::Faulted(_) => Some("to see where the block came from: RAVELIN_OPTIONS=profile=trap"),
        _ => None,
    }
}
