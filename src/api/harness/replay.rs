//! Tells a saved input, which is worth guarding in every way, from one of a campaign's millions.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::os::{fuzzer, link};

/// With no sign of a fuzzer, so many inputs are taken for those of tests. More must come from one after all.
const TEST_INPUTS: usize = 1000;

const UNKNOWN: usize = usize::MAX;
const ALL: usize = UNKNOWN - 1;

/// How many of the next inputs are replays.
static REPLAYS: AtomicUsize = AtomicUsize::new(UNKNOWN);

/// Call once for each input.
#[inline(always)]
pub(super) fn is_replay() -> bool {
    let left = match REPLAYS.load(Relaxed) {
        0 => return false,
        UNKNOWN => expected_replays(),
        left => left,
    };
    REPLAYS.store(left.saturating_sub(1), Relaxed);
    left > 0
}

/// libFuzzer takes files to replay or minimise them, and folders to fuzz, unless `-runs=0` only replays those.
#[cold]
fn expected_replays() -> usize {
    match fuzzer::has_argument(|argument| argument == c"-runs=0" || fuzzer::is_file(argument)) {
        Some(true) => ALL,
        Some(false) if cfg!(fuzzing) || link::has_libfuzzer() => 0,
        _ => TEST_INPUTS,
    }
}
