//! Each thread's link to its cache: one word of thread-local storage.
//!
//! | word | meaning |
//! | --- | --- |
//! | below `NEWCOMER_CALLS` | no cache yet, after this many calls |
//! | `EXITED` | no cache ever again: glibc still frees after the last destructor |
//! | an address | the cache, with the flags `LEASED`, `NATIVE` and `SAMPLED` |
//! | the complement of one | the cache, which is the thread's for good and needs no detour |

use core::ffi::c_void;

use super::owners;
use crate::heap::Heap;
use crate::home::slab::{Cache, Lease};
use crate::options::Profile;
use crate::sys::os::thread;

/// A thread that makes fewer calls never gets a cache.
const NEWCOMER_CALLS: usize = 64;
const EXITED: usize = NEWCOMER_CALLS + 1;

/// Each call must enter the cache's lease.
const LEASED: usize = 1;
/// The CPU has the instructions of the fast path, and the heap allows it.
const NATIVE: usize = 2;
/// Only a heap profile keeps calls from going straight to the fast path. No count and no address has this bit.
const SAMPLED: usize = 1 << 62;
const FLAGS: usize = LEASED | NATIVE | SAMPLED;

/// A thread's use of its cache, if it has one that no sweep or interrupted call is using.
pub(super) struct Visit {
    /// Zero, or the cache's address and its flags.
    word: usize,
}

impl Visit {
    /// # Safety
    /// The result of [`Self::cache`] is not used again once this thread has made another call.
    #[inline(always)]
    pub(super) unsafe fn begin() -> Self {
        let word = unfold(thread::get());
        // SAFETY: the word is that of a cache.
        let has_entered = word & LEASED == 0 || unsafe { Lease::of(word & !FLAGS) }.enter();
        Self { word: if has_entered { word } else { 0 } }
    }

    #[inline(always)]
    pub(super) fn cache(&mut self) -> Option<&mut Cache> {
        // SAFETY: the cache is this thread's, which has entered its lease.
        unsafe { ((self.word & !FLAGS) as *mut Cache).as_mut() }
    }

    /// The cache, if the CPU has the instructions of the fast path and the heap allows it.
    #[inline(always)]
    pub(super) fn native_cache(&mut self) -> Option<&mut Cache> {
        if self.word & NATIVE != 0 { self.cache() } else { None }
    }
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        if self.word & LEASED != 0 {
            // SAFETY: `begin` entered the lease, and references to the cache borrow this value.
            unsafe { Lease::of(self.word & !FLAGS).leave() };
        }
    }
}

/// The address and the flags of the cache that a thread's word leads to, or zero.
#[inline(always)]
fn unfold(word: usize) -> usize {
    match word {
        ..=EXITED => 0,
        _ if (word as isize) < 0 => !word | NATIVE,
        _ => word,
    }
}

/// The cache, if calls can go straight to the fast path.
///
/// # Safety
/// The reference is not used again once this thread has made another call.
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

/// The cache that would be the fast one, were no heap profile taken.
///
/// # Safety
/// As for [`fast_cache`].
#[inline(always)]
pub(super) unsafe fn sampled_cache() -> Option<&'static mut Cache> {
    let word = thread::get();
    // SAFETY: the word is that of a cache whose lease this thread never leaves.
    ((word as isize) >= SAMPLED as isize).then(|| unsafe { &mut *((word & !FLAGS) as *mut Cache) })
}

/// The cache, if it is the thread's for good.
///
/// # Safety
/// As for [`fast_cache`].
#[inline(always)]
pub(super) unsafe fn exclusive_cache() -> Option<&'static mut Cache> {
    let word = unfold(thread::get());
    // SAFETY: the word is zero, or that of a cache whose lease this thread never leaves.
    if word & LEASED == 0 { unsafe { ((word & !FLAGS) as *mut Cache).as_mut() } } else { None }
}

/// Counts a slow call, and visits the cache if the thread has earned one. May call `calloc`.
///
/// # Safety
/// As for [`Visit::begin`].
pub(super) unsafe fn visit(heap: &Heap, to_allocate: bool) -> Visit {
    if thread::get() == 0 {
        thread::set(1);
        if !thread::watch_exit(1) {
            thread::set(EXITED);
        }
    }
    let is_typed = heap.config.settings.profile == Profile::Typed;
    let mut visit = match thread::get() {
        // Bins hang from the cache, and are a thread's own from its first block on. A first free may be
        // glibc's after the last destructor, when nothing would give the cache back.
        calls @ ..NEWCOMER_CALLS if !(to_allocate && is_typed) => {
            thread::set(calls + 1);
            Visit { word: 0 }
        }
        ..=NEWCOMER_CALLS => attach(heap),
        // SAFETY: passed on to the caller.
        _ => unsafe { Visit::begin() },
    };
    if visit.word & LEASED != 0
        && visit.cache().is_some_and(|cache| is_typed || heap.slab.caches.make_exclusive(cache))
    {
        visit.word &= !LEASED;
        thread::set(match (heap.config.has_direct_path(), heap.config.settings.heap_sample) {
            (true, 0) => !(visit.word & !FLAGS),
            (true, _) => visit.word | SAMPLED,
            (false, _) => visit.word,
        });
    }
    visit
}

#[cold]
fn attach(heap: &Heap) -> Visit {
    // This thread has recorded nothing yet, so the word is that of a thread that has ended.
    if let Some(orphan) = owners::take() {
        // SAFETY: as just said.
        unsafe { detach(heap, orphan) };
    }
    let Some(cache) = heap.slab.caches.attach() else { return Visit { word: 0 } };
    let word =
        core::ptr::from_mut(cache) as usize | LEASED | if heap.config.has_fast_path() { NATIVE } else { 0 };
    owners::record(word);
    thread::set(word);
    Visit { word }
}

/// # Safety
/// The word leads to a cache, whose thread makes no further use of it.
unsafe fn detach(heap: &Heap, word: usize) {
    // SAFETY: passed on to the caller, and the reference is made only once no sweep has the cache.
    unsafe {
        heap.slab.caches.enter_for_good(Lease::of(word & !FLAGS));
        heap.slab.caches.detach(&mut *((word & !FLAGS) as *mut Cache));
    }
}

/// Gives up the cache of an exiting thread, whose exit handler got `value`.
pub(super) fn retire(heap: &Heap, value: *mut c_void) {
    let word = unfold(thread::word_at_exit(value));
    thread::set(EXITED);
    if word != 0 {
        owners::take();
        // SAFETY: the thread's word no longer leads to the cache.
        unsafe { detach(heap, word) };
    }
}
