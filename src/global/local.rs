//! Each thread's link to its cache: one word of thread-local storage.
//!
//! | word | meaning |
//! | --- | --- |
//! | below `NEWCOMER_CALLS` | no cache yet, after this many calls |
//! | `EXITED` | no cache ever again: glibc still frees after the last destructor |
//! | an address | the cache, which only the slow path, `typed` and a heap profile may use |
//! | the complement of one | the cache, for the fast path too |

use core::ffi::c_void;

use super::owners;
use crate::heap::Heap;
use crate::home::slab::Cache;
use crate::options::Profile;
use crate::sys::os::thread;

/// A thread that makes fewer calls never gets a cache.
const NEWCOMER_CALLS: usize = 64;
const EXITED: usize = NEWCOMER_CALLS + 1;

/// # Safety
/// For the functions that return the cache: the reference is dropped before this thread's next call.
unsafe fn decode(word: usize) -> Option<&'static mut Cache> {
    let address = if (word as isize) < 0 { !word } else { word };
    // SAFETY: any word above `EXITED` was made from this thread's cache.
    (address > EXITED).then(|| unsafe { &mut *(address as *mut Cache) })
}

/// The cache, if the CPU has the instructions of the fast path and the heap allows it.
#[inline(always)]
pub(super) unsafe fn fast_cache() -> Option<&'static mut Cache> {
    let word = thread::get();
    // SAFETY: a negative word is the complement of this thread's cache.
    ((word as isize) < 0).then(|| unsafe { &mut *(!word as *mut Cache) })
}

#[inline(always)]
pub(super) fn has_fast_cache() -> bool {
    (thread::get() as isize) < 0
}

pub(super) unsafe fn existing_cache() -> Option<&'static mut Cache> {
    // SAFETY: passed on to the caller.
    unsafe { decode(thread::get()) }
}

/// Counts a call, and returns the cache if the thread has earned one. May call `calloc`.
pub(super) unsafe fn cache(heap: &Heap, to_allocate: bool) -> Option<&'static mut Cache> {
    if thread::get() == 0 {
        thread::set(1);
        if !thread::watch_exit(1) {
            thread::set(EXITED);
        }
    }
    match thread::get() {
        // Bins hang from the cache, and are a thread's own from its first block on. A first free may be
        // glibc's after the last destructor, when nothing would give the cache back.
        calls @ ..NEWCOMER_CALLS if !(to_allocate && heap.config.settings.profile == Profile::Typed) => {
            thread::set(calls + 1)
        }
        ..=NEWCOMER_CALLS => {
            // SAFETY: this thread has recorded nothing yet, so the word is that of a thread that has ended.
            if let Some(orphan) = owners::take().and_then(|word| unsafe { decode(word) }) {
                heap.slab.caches.detach(orphan);
            }
            let address = core::ptr::from_mut(heap.slab.caches.attach()?) as usize;
            owners::record(address);
            thread::set(if heap.config.has_fast_path() && heap.config.settings.heap_sample == 0 {
                !address
            } else {
                address
            });
        }
        _ => {}
    }
    // SAFETY: passed on to the caller.
    unsafe { existing_cache() }
}

/// Gives up the cache of an exiting thread, whose exit handler got `value`.
pub(super) fn retire(heap: &Heap, value: *mut c_void) {
    // SAFETY: the word is replaced before anything else can read it.
    let cache = unsafe { decode(thread::word_at_exit(value)) };
    thread::set(EXITED);
    if let Some(cache) = cache {
        owners::take();
        heap.slab.caches.detach(cache);
    }
}
