//! A shelf holds one magazine, and lends it to one call at a time. Nobody ever waits for a shelf.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU64, compiler_fence};

use super::magazine::Magazine;
use super::turn::Turn;
use crate::config::Class;
use crate::secret::Dice;
use crate::space::Space;
use crate::sys::os::clock;
use crate::sys::sync::AtomicU32;

const LENT: u32 = 0;
const USED: u32 = 1;
/// No allocation or free has borrowed it since housekeeping last came by.
const QUIET: u32 = 2;

/// What a borrower has to itself.
#[repr(C)]
pub(super) struct Contents {
    pub(super) turn: Turn,
    pub(super) magazine: Magazine,
    /// The next slot is drawn one allocation early, so that it can be fetched.
    pub(super) ahead: Dice,
    /// The number of forks that lay behind this process when the generator was made.
    pub(super) forks: u32,
    /// Its share of `Caches::parked`.
    pub(super) parked: usize,
    /// The bytes that it has set aside, and has yet to count in the total.
    pub(super) set_aside: usize,
}

/// The contents, always of this class, lie on cache lines that no other shelf shares.
#[repr(C, align(64))]
pub(super) struct Shelf {
    state: AtomicU32,
    /// Only one thread ever borrows it, so that needs no atomic exchange.
    is_kept: bool,
    /// The next shelf of the same cache and class.
    pub(super) next: Link,
    contents: UnsafeCell<Contents>,
    /// When housekeeping last found that it had been used.
    used_at_ms: AtomicU64,
}

// SAFETY: the contents are reached only through a loan, and there is one at a time.
unsafe impl Sync for Shelf {}

impl Shelf {
    /// Makes a shelf with an empty magazine, and lends it to the caller.
    pub(super) fn lend_new(space: &Space, class: &Class, is_kept: bool, forks: u32) -> Option<Loan> {
        debug_assert!(!(is_kept && class.shared));
        let mut turn = Turn::new(space);
        let ahead = turn.random.roll().0;
        let contents = Contents { turn, magazine: Magazine::EMPTY, ahead, forks, parked: 0, set_aside: 0 };
        let (state, next, used_at_ms) = (AtomicU32::new(LENT), Link::default(), AtomicU64::new(0));
        let shelf =
            space.keep(Self { state, is_kept, next, contents: UnsafeCell::new(contents), used_at_ms })?;
        Some(Loan { shelf, leaves: USED })
    }

    /// # Safety
    /// If the shelf is kept, the caller is the thread that keeps its cache.
    #[inline(always)]
    pub(super) unsafe fn borrow(&'static self) -> Option<Loan> {
        let before = if self.is_kept {
            // A signal handler that interrupts the loan must find it lent.
            let before = self.state.load(Relaxed);
            self.state.store(LENT, Relaxed);
            compiler_fence(SeqCst);
            before
        } else {
            self.state.swap(LENT, Acquire)
        };
        if before == LENT { None } else { Some(Loan { shelf: self, leaves: USED }) }
    }

    /// For housekeeping: lends the shelf if no call has borrowed it since the last visit. It stays quiet.
    pub(super) fn borrow_if_quiet(&'static self) -> Option<Loan> {
        let change = |from, to| self.state.compare_exchange(from, to, Acquire, Relaxed).is_ok();
        match self.state.load(Relaxed) {
            _ if self.is_kept => {}
            QUIET if change(QUIET, LENT) => return Some(Loan { shelf: self, leaves: QUIET }),
            USED => {
                self.used_at_ms.store(clock::now_ms().unwrap_or(0), Relaxed);
                change(USED, QUIET);
            }
            _ => {}
        }
        None
    }

    /// How long a quiet shelf has been so, at least. Zero where there is no clock.
    pub(super) fn quiet_for_ms(&self) -> u64 {
        clock::now_ms().unwrap_or(0).saturating_sub(self.used_at_ms.load(Relaxed))
    }

    /// For housekeeping that cannot wait for quiet. It does not count as a use.
    pub(super) fn borrow_unnoticed(&'static self) -> Option<Loan> {
        let before = if self.is_kept { LENT } else { self.state.swap(LENT, Acquire) };
        if before == LENT { None } else { Some(Loan { shelf: self, leaves: before }) }
    }
}

/// The right to a shelf's contents. Dropping it gives them back.
pub(super) struct Loan {
    shelf: &'static Shelf,
    leaves: u32,
}

impl Loan {
    pub(super) fn shelf(&self) -> &'static Shelf {
        self.shelf
    }
}

impl Deref for Loan {
    type Target = Contents;

    #[inline(always)]
    fn deref(&self) -> &Contents {
        // SAFETY: the state is `LENT` for as long as this value lives, so there is no other.
        unsafe { &*self.shelf.contents.get() }
    }
}

impl DerefMut for Loan {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Contents {
        // SAFETY: as above.
        unsafe { &mut *self.shelf.contents.get() }
    }
}

impl Drop for Loan {
    #[inline(always)]
    fn drop(&mut self) {
        self.shelf.state.store(self.leaves, Release);
    }
}

/// Leads to a value that lives for good, or to none. All zero bytes are the latter.
pub(super) struct Link<T: 'static = Shelf>(AtomicPtr<T>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(AtomicPtr::default())
    }
}

impl<T: Sync> Link<T> {
    #[inline(always)]
    pub(super) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from a reference that lives for good.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Writes only if that changes it, since other cores read the cache line and a parent shares the page.
    pub(super) fn set(&self, value: Option<&'static T>) {
        let pointer = value.map_or(core::ptr::null(), core::ptr::from_ref).cast_mut();
        if self.0.load(Relaxed) != pointer {
            self.0.store(pointer, Release);
        }
    }

    /// Sets a link that leads nowhere. If it leads somewhere already, returns that.
    pub(super) fn fill(&self, value: &'static T) -> Result<(), &'static T> {
        let pointer = core::ptr::from_ref(value).cast_mut();
        let outcome = self.0.compare_exchange(core::ptr::null_mut(), pointer, Release, Acquire);
        // SAFETY: as in `get`, and the exchange fails only if the pointer is not null.
        outcome.map(drop).map_err(|other| unsafe { &*other })
    }
}
