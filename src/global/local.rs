//! Each thread's link to its cache: one word of thread-local storage.
//!
//! | word | meaning |
//! | --- | --- |
//! | below `NO_CACHE` | the thread has no cache. Zero at first; a mode may count there, in even numbers |
//! | an address | its cache |
//! | the same, plus `DIRECT` | its cache, and calls go straight to the ladder |

use crate::block::Context;
use crate::heap::Heap;
use crate::home::Caller;
use crate::home::slab::Cache;
use crate::sys::arch::Native;
use crate::sys::os::thread;

const NO_CACHE: usize = 4096;
const DIRECT: usize = 1;

/// The cache, if calls can go straight to the ladder.
#[inline(always)]
pub(super) fn direct_cache() -> Option<(Native, Cache)> {
    let word = thread::get();
    // SAFETY: `call` flags the address of this thread's cache, and only if the CPU has the instructions.
    (word & DIRECT != 0).then(|| unsafe { (Native::assume(), Cache::at(word - DIRECT)) })
}

#[inline(always)]
pub(super) fn cache() -> Option<Cache> {
    let word = thread::get();
    // SAFETY: `call` stored the address of this thread's cache.
    (word >= NO_CACHE).then(|| unsafe { Cache::at(word & !DIRECT) })
}

/// Makes a slow call as this thread, and remembers the cache that it ends with. That may call `calloc`.
///
/// Only an allocation has a `context`.
pub(super) fn call<R>(heap: &Heap, context: Option<Context>, work: impl FnOnce(&mut Caller) -> R) -> R {
    let known = cache();
    let mut caller = Caller::with(known.or_else(|| heap.cache_for_this_thread(context.is_some())));
    caller.context = context.unwrap_or(Context::UNKNOWN);
    let outcome = work(&mut caller);
    if let Some(address) = caller.cache.map(Cache::address)
        && Some(address) != known.map(Cache::address)
    {
        thread::set(address + if heap.allows_direct_calls() { DIRECT } else { 0 });
    }
    outcome
}
