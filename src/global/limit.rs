//! Tells the operator that `memory_limit` has begun to refuse blocks.

use core::fmt::Write;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::options::{Settings, Size};
use crate::report::Stderr;

/// Only the first refusal gets a line: a program that copes may meet any number of them.
#[cold]
#[inline(never)]
pub(super) fn warn_of_refusal(settings: &Settings, size: usize) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, Relaxed) {
        let limit = Size(settings.memory_limit as u64);
        let _ = writeln!(
            Stderr::new(),
            "ravelin: warning: `memory_limit={limit}` refused a block of {size} bytes; later refusals are not logged"
        );
    }
}
