//! `background=on`: a thread that checks the whole heap and gives idle memory back, again and again.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::{started, status, trim, verify_in};
use crate::heap::Heap;
use crate::sys::os::{process, worker};

const LEAST_REST_MS: u64 = 2000;

/// Resting this many times as long as a pass took keeps the thread within 5% of a core.
const REST_PER_WORK: u64 = 19;

const WARNING: &[u8] = b"ravelin: warning: `background=on` has no effect: no thread could be started\n";

static WAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Starts the thread, if it is wanted and has not been. The caller must not be inside libc or the loader.
#[inline]
pub(super) fn start_once(heap: &Heap) {
    if heap.config.settings.background && !WAS_STARTED.load(Relaxed) && !WAS_STARTED.swap(true, Relaxed) {
        start();
    }
}

pub(super) fn restart_in_child() {
    if WAS_STARTED.load(Relaxed) {
        start();
    }
}

#[cold]
fn start() {
    if !worker::start(run) {
        process::write_stderr(WARNING);
        status::note_fallback("background", format_args!("no thread could be started"));
    }
}

fn run() {
    let Some(heap) = started() else { return };
    let (mut rest, mut held_before) = (LEAST_REST_MS, 0);
    while worker::rest(rest) {
        let began = worker::time_used_ms();
        verify_in(heap, "the background check");
        // A heap that is busy ages its own idle memory, and would have to fault trimmed pages back in.
        let held = heap.space.ledger.held();
        if core::mem::replace(&mut held_before, held) == held {
            trim();
        }
        rest = LEAST_REST_MS.max(REST_PER_WORK * (worker::time_used_ms().saturating_sub(began) + 1));
    }
}
