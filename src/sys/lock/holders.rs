//! Whether a thread may hold a lock, for a late fault of the memory tags, which can arrive at any instruction.
//!
//! Threads share the counts, so a yes may be wrong, and a no is not. Nothing is counted while tags are off.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sys::os::{tagging, thread};

const BITS: u32 = 9;

static COUNTS: [AtomicUsize; 1 << BITS] = [const { AtomicUsize::new(0) }; 1 << BITS];

#[inline(always)]
fn own_count() -> Option<&'static AtomicUsize> {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    tagging::is_on().then(|| &COUNTS[thread::identity().wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - BITS)])
}

/// Call this before a lock is taken.
#[inline(always)]
pub(super) fn enter() {
    if let Some(count) = own_count() {
        count.fetch_add(1, SeqCst);
    }
}

/// Call this after a lock is released, or was not got.
#[inline(always)]
pub(super) fn leave() {
    if let Some(count) = own_count() {
        count.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn may_hold_any() -> bool {
    own_count().is_some_and(|count| count.load(Relaxed) != 0)
}
