//! Which thread has which cache, so that the cache of a thread that has ended unnoticed can be found.
//!
//! A thread whose first call comes in the last round of its destructors gets no further round, in which it
//! would give its cache back. But libc soon uses the same stack again, and a later thread then has the same
//! identity. No two live threads do, so an entry under a thread's identity that it did not make is stale.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::os::thread;

const NOBODY: usize = 0;
const ENTRIES: usize = 1024;
const PROBES: usize = 8;

struct Entry {
    thread: AtomicUsize,
    /// Only a thread with that identity uses this.
    word: AtomicUsize,
}

static TABLE: [Entry; ENTRIES] =
    [const { Entry { thread: AtomicUsize::new(NOBODY), word: AtomicUsize::new(0) } }; ENTRIES];

fn places() -> impl Iterator<Item = &'static Entry> {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    let first = thread::identity().wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - ENTRIES.ilog2());
    (first..first + PROBES).map(|index| &TABLE[index % ENTRIES])
}

/// Records the address of this thread's cache. Among very many threads, some find no room.
pub(super) fn record(word: usize) {
    for entry in places() {
        if entry.thread.compare_exchange(NOBODY, thread::identity(), Acquire, Relaxed).is_ok() {
            return entry.word.store(word, Relaxed);
        }
    }
}

/// Removes the word that was recorded under this thread's identity, by itself or by a thread that has ended.
pub(super) fn take() -> Option<usize> {
    let entry = places().find(|entry| entry.thread.load(Acquire) == thread::identity())?;
    let word = entry.word.load(Relaxed);
    entry.thread.store(NOBODY, Release);
    Some(word)
}

/// For a forked child, in which the caches of the parent's other threads may be half changed.
pub(super) fn forget_all() {
    for entry in &TABLE {
        // Reading first keeps the pages shared with the parent.
        if entry.thread.load(Relaxed) != NOBODY {
            entry.thread.store(NOBODY, Relaxed);
        }
    }
}
