//! `background=on`: a thread that checks the whole heap and gives idle memory back, again and again.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::{started, status, trim, verify_in};
use crate::block::Kind;
use crate::heap::Heap;
use crate::sys::arch::frame::Frame;
use crate::sys::os::{module, process, worker};
use crate::unwind;

const LEAST_REST_MS: u64 = 2000;

/// Resting this many times as long as a pass took keeps the thread within 5% of a core.
const REST_PER_WORK: u64 = 19;

const WARNING: &[u8] = b"ravelin: warning: `background=on` has no effect: no thread could be started\n";

static WAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Before glibc 2.34, libpthread has a constructor and a `fork` handler. If Ravelin's come before those, neither
/// may start a thread, so an allocation does.
static PRECEDES_THREADS: AtomicBool = AtomicBool::new(false);

pub(super) fn note_place_among_fork_handlers() {
    PRECEDES_THREADS.store(!worker::is_possible(), Relaxed);
}

pub(super) fn start_from_constructor(heap: &Heap) {
    if heap.config.settings.background && worker::is_possible() {
        start_once();
    }
}

/// Starts the thread, if it is wanted and has not been, and if the caller can hold no lock that this needs.
#[inline]
pub(super) fn start_from_allocation(heap: &Heap, kind: Kind) {
    // libc makes none of Rust's requests.
    if heap.config.settings.background
        && !WAS_STARTED.load(Relaxed)
        && (kind == Kind::Rust || PRECEDES_THREADS.load(Relaxed) && caller_allows_a_thread())
    {
        start_once();
    }
}

#[cold]
fn caller_allows_a_thread() -> bool {
    let here = Frame::here();
    let own = module::containing_without_lock(here.pc).map_or(0..0, |own| own.range());
    let mut is_allowed = false;
    unwind::walk(here, |caller| {
        is_allowed = !own.contains(&caller) && !worker::is_in_the_way(caller);
        own.contains(&caller)
    });
    is_allowed && worker::is_possible()
}

fn start_once() {
    if !WAS_STARTED.swap(true, Relaxed) {
        start();
    }
}

pub(super) fn restart_in_child() {
    if WAS_STARTED.swap(false, Relaxed) && !PRECEDES_THREADS.load(Relaxed) {
        start_once();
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
