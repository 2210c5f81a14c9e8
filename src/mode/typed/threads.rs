//! Each thread keeps a cache, from which its bins hang. When it exits, both pass whole to a later thread.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use super::bins::Bins;
use super::{Typed, owners};
use crate::home::slab::Cache;
use crate::sys::os::thread;

/// Until it has a cache, a thread's word counts its frees in steps of this. Odd words are the core's.
const STEP: usize = 2;

/// A thread that only frees gets a cache from this count on. Its first free may be glibc's after the last
/// destructor, when nothing would give the cache back.
const MANY_FREES: usize = 64 * STEP;

/// The word of a thread that gets no cache again: glibc still frees after the last destructor.
const EXITED: usize = MANY_FREES + STEP;

impl Typed {
    /// For a thread whose word leads to no cache. May call `calloc`.
    pub(crate) fn cache_for_this_thread(&self, is_allocating: bool) -> Option<Cache> {
        if thread::get() == 0 {
            thread::set(STEP);
            if !thread::watch_exit(STEP) {
                thread::set(EXITED);
            }
        }
        match thread::get() {
            count @ ..MANY_FREES if !is_allocating => {
                thread::set(count + STEP);
                None
            }
            ..=MANY_FREES => {
                // This thread has recorded nothing yet, so the cache is that of a thread that has ended.
                if let Some(orphan) = owners::take() {
                    // SAFETY: as just said.
                    unsafe { self.detach(Cache::at(orphan)) };
                }
                self.attach().inspect(|cache| owners::record(cache.address()))
            }
            EXITED => None,
            // SAFETY: the `calloc` above has stored this thread's cache.
            address => Some(unsafe { Cache::at(address) }),
        }
    }

    /// `value` is what the thread's exit handler got.
    pub(crate) fn this_thread_exits(&self, value: *mut c_void) {
        let word = thread::word_at_exit(value);
        thread::set(EXITED);
        if word > EXITED {
            owners::take();
            // SAFETY: the word was this thread's cache, and no longer leads there.
            unsafe { self.detach(Cache::at(word)) };
        }
    }

    /// A cache with bins for the calling thread: one that a thread has left, or else a new one.
    pub(crate) fn attach(&self) -> Option<Cache> {
        let mut left = self.left_cache.lock();
        if *left == 0 {
            drop(left);
            let (bins, cache) = (Bins::new(self.bags)?, self.caches.new_kept()?);
            cache.attachment().store(core::ptr::from_mut(bins) as usize, Relaxed);
            return Some(cache);
        }
        // SAFETY: `detach` put the cache there, and its thread is done with it.
        let (cache, bins) = unsafe { (Cache::at(*left), Bins::of(Cache::at(*left))?) };
        *left = bins.next_left_cache;
        // The process may have forked since.
        bins.turn.start_over(self.bags.space);
        Some(cache)
    }

    /// # Safety
    /// The cache came from [`Self::attach`], and is not used again.
    pub(crate) unsafe fn detach(&self, cache: Cache) {
        let mut left = self.left_cache.lock();
        // SAFETY: passed on to the caller.
        if let Some(bins) = unsafe { Bins::of(cache) } {
            bins.next_left_cache = core::mem::replace(&mut left, cache.address());
        }
    }
}
