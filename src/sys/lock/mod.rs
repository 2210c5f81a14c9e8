//! A futex lock that never allocates, and that can be held across `fork`.

mod holders;
#[cfg(all(test, loom))]
mod races;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) use holders::may_hold_any;
use lock_api::RawMutex;

use super::sync::{self, AtomicBool, AtomicU32, AtomicUsize};

/// All zero bytes are an unlocked mutex.
pub(crate) type Mutex<T> = lock_api::Mutex<Lock, T>;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

/// About the length of one batch transfer, which is what a waiter usually waits for.
const SPINS: u32 = if cfg!(loom) { 1 } else { 100 };

#[cfg(test)]
std::thread_local! {
    /// How often this thread has tried to take any lock.
    pub(crate) static ATTEMPTS: core::cell::Cell<usize> = const { core::cell::Cell::new(0) };
}

pub(crate) struct Lock {
    state: AtomicU32,
    /// The forking thread is inside the lock that it froze.
    lent: AtomicBool,
    frozen_by: AtomicUsize,
}

impl Lock {
    #[inline]
    fn take_if_free(&self) -> bool {
        #[cfg(test)]
        ATTEMPTS.set(ATTEMPTS.get() + 1);
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn lock_contended(&self) {
        // Other libraries' fork handlers allocate while this thread holds every lock.
        if self.frozen_by.load(Relaxed) == sync::identity() {
            self.lent.store(true, Relaxed);
            return;
        }
        for _ in 0..SPINS {
            if self.state.load(Relaxed) == FREE && self.take_if_free() {
                return;
            }
            core::hint::spin_loop();
        }
        while self.state.swap(AWAITED, Acquire) != FREE {
            sync::wait(&self.state, AWAITED);
        }
    }
}

// SAFETY: one thread at a time moves `state` from FREE. A frozen lock guards no borrow, and is lent
// only to the thread that froze it.
unsafe impl RawMutex for Lock {
    const INIT: Self =
        Self { state: AtomicU32::new(FREE), lent: AtomicBool::new(false), frozen_by: AtomicUsize::new(0) };

    type GuardMarker = lock_api::GuardNoSend;

    #[inline]
    fn lock(&self) {
        holders::enter();
        if !self.take_if_free() {
            self.lock_contended();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        holders::enter();
        let is_taken = self.take_if_free();
        if !is_taken {
            holders::leave();
        }
        is_taken
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.state.load(Relaxed) != FREE
    }

    #[inline]
    unsafe fn unlock(&self) {
        #[cfg(not(loom))]
        debug_assert!(self.is_locked());
        if self.lent.load(Relaxed) {
            self.lent.store(false, Relaxed);
        } else if self.state.swap(FREE, Release) == AWAITED {
            sync::wake_one(&self.state);
        }
        holders::leave();
    }
}

/// The two sides of a `fork`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fork {
    Before,
    /// The process has one thread, so no lock is taken. That thread may hold some already: it may be
    /// forking from a signal handler that has interrupted the allocator.
    BeforeAlone,
    After,
}

impl Fork {
    /// Holds `mutex` from before the fork until after it. Meanwhile only this thread can lock it.
    pub(crate) fn hold<T>(self, mutex: &Mutex<T>) {
        // SAFETY: the raw lock is released below only if it was taken here, with no guard.
        let lock = unsafe { mutex.raw() };
        if self == Self::Before {
            lock.lock();
            lock.frozen_by.store(sync::identity(), Relaxed);
        } else if self == Self::After && lock.frozen_by.load(Relaxed) == sync::identity() {
            lock.frozen_by.store(0, Relaxed);
            // SAFETY: this thread took the lock before the fork.
            unsafe { lock.unlock() };
        }
    }
}
