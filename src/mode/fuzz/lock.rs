//! A lock that knows its holder.
//!
//! libFuzzer ends a slow input from a signal handler, which allocates in order to save that input. If the
//! signal came while the home was locked, waiting would hang the fuzzer.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::sys::lock::Fork;
use crate::sys::os::{futex, thread};

const NOBODY: usize = 0;

pub(super) struct Lock<T> {
    holder: AtomicUsize,
    /// The lock was taken for a `fork`.
    frozen: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder uses the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(super) struct Held<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self {
            holder: AtomicUsize::new(NOBODY),
            frozen: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Waits for the lock, unless this thread holds it already.
    #[inline(always)]
    pub(super) fn enter(&self) -> Option<Held<'_, T>> {
        let me = thread::identity();
        loop {
            match self.holder.compare_exchange(NOBODY, me, Acquire, Relaxed) {
                Ok(_) => return Some(Held(self)),
                Err(holder) if holder == me => return None,
                Err(_) => futex::yield_now(),
            }
        }
    }

    pub(super) fn hold(&self, fork: Fork) {
        if fork == Fork::Before {
            self.frozen.store(self.enter().map(core::mem::forget).is_some(), Relaxed);
        } else if self.holder.load(Relaxed) == thread::identity() && self.frozen.swap(false, Relaxed) {
            drop(Held(self));
        }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a lock has one `Held` at a time.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a lock has one `Held` at a time.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        debug_assert!(self.0.holder.load(Relaxed) != NOBODY);
        self.0.holder.store(NOBODY, Release);
    }
}
