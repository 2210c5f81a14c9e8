//! The process's heap from start-up to exit, and through `fork`.

use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::{background, local, modes, status};
use crate::heap::Heap;
use crate::home::Caller;
use crate::options::Settings;
use crate::report::{self, Stderr, Unwritable, repeats};
use crate::sys::lock::Fork;
use crate::sys::os::{Stage, futex, link, log, process, relay, stdio, thread, worker};

static HEAP: AtomicPtr<Heap> = AtomicPtr::new(core::ptr::null_mut());
static STARTING: AtomicBool = AtomicBool::new(false);
static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
static SERVES_LIBC: AtomicBool = AtomicBool::new(false);

/// The heap, if anything has used it yet.
#[inline(always)]
pub(crate) fn started() -> Option<&'static Heap> {
    // SAFETY: the pointer is null, or a heap that lives for good.
    unsafe { HEAP.load(Acquire).as_ref() }
}

/// The heap, unless there is no memory to start one. The next call then tries again.
#[inline]
pub(crate) fn heap() -> Option<&'static Heap> {
    started().or_else(start)
}

/// Starts a heap that is also the process's `malloc`, before the program can set limits or filters.
pub(crate) fn serve_libc() {
    SERVES_LIBC.store(true, Release);
    if let Some(heap) = heap() {
        background::start_from_constructor(heap);
    }
}

/// Registers the heap's handlers for `fork`, once.
///
/// Handlers that are registered later prepare earlier. So when this runs first, the heap is locked last, and
/// no other handler can wait for a thread that waits for the heap.
pub fn watch_forks() {
    if !WATCHES_FORKS.swap(true, Acquire) {
        background::note_place_among_fork_handlers();
        process::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    }
}

/// May run inside the dynamic loader, before any constructor.
#[cold]
#[inline(never)]
fn start() -> Option<&'static Heap> {
    // Outside the lock, because it may allocate.
    watch_forks();
    while STARTING.swap(true, Acquire) {
        futex::yield_now();
    }
    if started().is_none() {
        build();
        wipe_stack();
    }
    STARTING.store(false, Release);
    started()
}

#[inline(never)]
fn build() {
    log::remember_stderr();
    if let Some(heap) = Heap::new(Settings::of_process(&mut Stderr::new())) {
        relay::find();
        thread::on_exit(modes::thread_exits);
        start_services(heap);
        HEAP.store(core::ptr::from_ref(heap).cast_mut(), Release);
    }
}

#[inline(never)]
fn start_services(heap: &'static Heap) {
    let settings = &heap.config.settings;
    let _ = status::publish(heap);
    if let Err(number) = report::open_log(settings) {
        status::note_fallback("log", format_args!("{}", Unwritable("log", &settings.log, number)));
    }
    modes::start(heap);
}

/// Overwrites the copies of the key that [`build`] left, which a core dump or a stale read would show.
#[inline(never)]
fn wipe_stack() {
    core::hint::black_box(&mut [0u8; 8 << 10]);
}

/// Runs `work` while no other thread has locked the heap for a `fork`.
#[cfg(target_env = "gnu")]
pub(crate) fn apart_from_forks<R>(work: impl FnOnce() -> R) -> R {
    // Unless `before_fork` takes the list first, this would take glibc's locks in the wrong order.
    if SERVES_LIBC.load(Acquire) && WATCHES_FORKS.load(Acquire) { stdio::with_list(work) } else { work() }
}

extern "C" fn before_fork() {
    if link::is_single_threaded() {
        if let Some(heap) = started() {
            modes::hold_locks(Fork::BeforeAlone);
            heap.hold_locks(Fork::BeforeAlone);
        }
        return;
    }
    if SERVES_LIBC.load(Acquire) {
        stdio::hold_list(Stage::Before);
    }
    // Waits for a thread that is starting the heap.
    if let Some(heap) = heap() {
        modes::hold_locks(Fork::Before);
        heap.hold_locks(Fork::Before);
    }
}

extern "C" fn after_fork_in_parent() {
    if let Some(heap) = started() {
        // Uses up a seed, so that the next child starts from another.
        heap.space.random();
        heap.hold_locks(Fork::After);
        modes::hold_locks(Fork::After);
    }
    stdio::hold_list(Stage::InParent);
}

extern "C" fn after_fork_in_child() {
    stdio::hold_list(Stage::InChild);
    let Some(heap) = started() else { return };
    heap.space.diverge();
    heap.slab.policy.diverge(&Caller::with(local::cache()));
    heap.hold_locks(Fork::After);
    modes::hold_locks(Fork::After);
    repeats::forget_all();
    background::restart_in_child();
}

extern "C" fn unload() {
    worker::stop();
    modes::finish();
    if let Some(heap) = started().filter(|heap| heap.config.settings.verify_at_exit) {
        super::verify_in(heap, "the check at exit");
    }
    super::fault::stop_watching();
    thread::stop_watching_exits();
    // The C libraries are never unloaded, and later destructors may still have bugs to report.
    if !SERVES_LIBC.load(Acquire) {
        log::let_go();
    }
}

link::on_unload!(unload);
