//! The process's heap from start-up to exit, through `fork` and the exits of threads.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::local;
use crate::heap::Heap;
use crate::options::Settings;
use crate::report::Stderr;
use crate::sys::lock::Fork;
use crate::sys::{futex, link, process, relay, thread};

static HEAP: AtomicPtr<Heap> = AtomicPtr::new(core::ptr::null_mut());
static STARTING: AtomicBool = AtomicBool::new(false);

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

/// May run inside the dynamic loader, before any constructor.
#[cold]
#[inline(never)]
fn start() -> Option<&'static Heap> {
    while STARTING.swap(true, Acquire) {
        futex::yield_now();
    }
    let is_first = started().is_none();
    if is_first && let Some(heap) = Heap::new(Settings::of_process(&mut Stderr::new())) {
        relay::find();
        thread::on_exit(thread_exits);
        HEAP.store(core::ptr::from_ref(heap).cast_mut(), Release);
    }
    let heap = started();
    STARTING.store(false, Release);
    if is_first && heap.is_some() {
        // Last, because it may allocate.
        process::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    }
    heap
}

extern "C" fn thread_exits(value: *mut c_void) {
    started().into_iter().for_each(|heap| local::retire(heap, value));
}

extern "C" fn before_fork() {
    started().into_iter().for_each(|heap| heap.hold_locks(Fork::Before));
}

extern "C" fn after_fork_in_parent() {
    let Some(heap) = started() else { return };
    // Uses up a seed, so that the next child starts from another.
    heap.space.random();
    heap.hold_locks(Fork::After);
}

extern "C" fn after_fork_in_child() {
    let Some(heap) = started() else { return };
    heap.space.diverge();
    // SAFETY: the reference ends with this statement.
    unsafe { local::existing_cache() }.into_iter().for_each(|cache| cache.end_turn());
    heap.hold_locks(Fork::After);
}

extern "C" fn unload() {
    if let Some(heap) = started().filter(|heap| heap.config.settings.verify_at_exit) {
        super::verify_in(heap, "the check at exit");
    }
    super::fault::stop_watching();
    thread::stop_watching_exits();
}

link::on_unload!(unload);
