//! Heap profiles: a sample of the live blocks, each with the stack that made it.
//!
//! Sampled blocks stay where they are, with all their defences. While sampling is on no thread has a fast
//! cache, so every call passes through the entrances in `fast::sampled`, which tell this module.

mod samples;
mod write;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

pub(super) use samples::Samples;
pub(super) use write::write_at_exit;
pub(crate) use write::write_profile;
pub use write::write_profile_file;

use crate::heap::Heap;
use crate::sys::lock::Fork;
use crate::sys::os::process;

static SAMPLES: AtomicPtr<Samples> = AtomicPtr::new(core::ptr::null_mut());

/// Nothing while sampling is off.
#[inline(always)]
pub(super) fn samples() -> Option<&'static Samples> {
    // SAFETY: the pointer is null, or a value that lives for good.
    unsafe { SAMPLES.load(Acquire).as_ref() }
}

/// Call this before any thread can use the heap.
pub(super) fn start(heap: &'static Heap) {
    if heap.config.settings.heap_sample == 0 {
        return;
    }
    match Samples::new(heap) {
        Some(samples) => SAMPLES.store(core::ptr::from_ref(samples).cast_mut(), Release),
        None => process::write_stderr(b"ravelin: warning: `heap_sample` has no effect: out of memory\n"),
    }
}

/// The samples' lock comes before any of the heap's.
pub(super) fn hold_lock(fork: Fork) {
    if let Some(samples) = samples() {
        samples.hold_lock(fork);
    }
}
