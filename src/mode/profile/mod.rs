//! Heap profiles: a sample of the live blocks, each with the stack that made it.
//!
//! Sampled blocks stay where they are, with all their defences. While sampling is on, every call passes through
//! `global/modes.rs`, which tells this module.

mod samples;
mod write;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

pub(crate) use samples::Samples;
pub(crate) use write::write_at_exit;
pub(crate) use write::write_profile;
pub use write::write_profile_file;

use crate::space::Space;
use crate::sys::lock::Fork;
use crate::sys::os::process;

static SAMPLES: AtomicPtr<Samples> = AtomicPtr::new(core::ptr::null_mut());

/// Nothing while sampling is off.
#[inline(always)]
pub(crate) fn samples() -> Option<&'static Samples> {
    // SAFETY: the pointer is null, or a value that lives for good.
    unsafe { SAMPLES.load(Acquire).as_ref() }
}

/// Call this before any thread can use the heap.
pub(crate) fn start(space: &'static Space) {
    if space.config.settings.heap_sample == 0 {
        return;
    }
    match Samples::new(space) {
        Some(samples) => SAMPLES.store(core::ptr::from_ref(samples).cast_mut(), Release),
        None => process::write_stderr(b"ravelin: warning: `heap_sample` has no effect: out of memory\n"),
    }
}

/// The samples' lock comes before any of the heap's.
pub(crate) fn hold_lock(fork: Fork) {
    if let Some(samples) = samples() {
        samples.hold_lock(fork);
    }
}
