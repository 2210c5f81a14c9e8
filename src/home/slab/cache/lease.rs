//! Who may use a cache right now: its thread, or one that takes the memory back while that thread waits.
//!
//! A thread enters its lease for each call, by one atomic exchange on a cache line that no other thread writes
//! while it is busy. Nobody ever waits for a lease. A few threads keep theirs for good, and so skip even that.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Cache;

/// Also the state of a cache that has no thread.
const ENTERED: u8 = 0;
const USED: u8 = 1;
/// Unused since the last sweep.
const QUIET: u8 = 2;
/// Unused since a sweep emptied the cache.
const EMPTIED: u8 = 3;

/// It lies just before its cache, so that no reference to the cache covers it. Zero bytes are an entered one.
#[repr(align(64))]
pub(crate) struct Lease {
    state: AtomicU8,
    /// The lease of the cache that was made before this one.
    pub(super) older: Option<&'static Self>,
}

impl Lease {
    pub(super) const fn after(older: Option<&'static Self>) -> Self {
        Self { state: AtomicU8::new(ENTERED), older }
    }

    /// # Safety
    /// `cache` is the address of one.
    #[inline(always)]
    pub(crate) unsafe fn of(cache: usize) -> &'static Self {
        // SAFETY: `Cache::with_lease` puts a lease before each cache, for good.
        unsafe { &*(cache as *const Self).sub(1) }
    }

    pub(super) fn cache(&self) -> *mut Cache {
        (core::ptr::from_ref(self) as usize + size_of::<Self>()) as *mut Cache
    }

    /// For the cache's thread. Returns whether the cache is the caller's until it leaves.
    #[inline(always)]
    pub(crate) fn enter(&self) -> bool {
        self.state.swap(ENTERED, Acquire) != ENTERED
    }

    /// # Safety
    /// The caller has entered, and no reference to the cache is used again.
    #[inline(always)]
    pub(crate) unsafe fn leave(&self) {
        self.state.store(USED, Release);
    }

    /// Runs `empty` on the cache if its thread has made no call since the last sweep.
    pub(super) fn sweep(&self, empty: impl FnOnce(&mut Cache)) {
        let change = |from, to, order| self.state.compare_exchange(from, to, order, Relaxed).is_ok();
        match self.state.load(Relaxed) {
            USED => _ = change(USED, QUIET, Relaxed),
            QUIET if change(QUIET, ENTERED, Acquire) => {
                // SAFETY: the exchange made the cache this thread's, and the store gives it up.
                empty(unsafe { &mut *self.cache() });
                self.state.store(EMPTIED, Release);
            }
            _ => {}
        }
    }
}
