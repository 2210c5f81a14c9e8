//! A pool for a busy context: a magazine like any other, over sub-bags of its own.

use core::cell::Cell;

use super::Typed;
use super::small::SmallPool;
use crate::bag::{Bags, PrivateLane};
use crate::cache::{Loaded, PrivateMagazine};
use crate::config::Class;
use crate::report::Violation;

/// Big slots lose their pages once their pool has been unused for this long.
const PATIENCE_MS: u64 = 100;

/// Only the thread whose pools it is among may use it.
#[repr(C)]
pub(super) struct FullPool {
    magazine: PrivateMagazine,
    class: &'static Class,
    /// The same thread's next older one.
    pub(super) older: Option<&'static Self>,
    /// What it grew out of, while some of those blocks are still live.
    small: Cell<Option<&'static mut SmallPool>>,
    visits: Cell<usize>,
    /// When it was last seen to be in use, or nothing once it has been purged.
    used_at_ms: Cell<Option<u64>>,
}

impl FullPool {
    pub(super) fn new(
        bags: &Bags,
        class: &'static Class,
        label: usize,
        older: Option<&'static Self>,
    ) -> Option<&'static Self> {
        let pool = bags.space.metadata_bytes(size_of::<Self>())? as *mut Self;
        // SAFETY: the bytes are fresh, aligned, zero and never freed, and every field is written.
        unsafe {
            PrivateMagazine::open(&raw mut (*pool).magazine, bags, class, label);
            (&raw mut (*pool).class).write(class);
            (&raw mut (*pool).older).write(older);
            (&raw mut (*pool).small).write(Cell::new(None));
            (&raw mut (*pool).visits).write(Cell::new(0));
            (&raw mut (*pool).used_at_ms).write(Cell::new(None));
            Some(&*pool)
        }
    }

    pub(super) fn succeed(&self, typed: &Typed, small: &'static mut SmallPool) {
        self.small.set((!small.wind_down(typed, self.class)).then_some(small));
    }

    /// # Safety
    /// The lane is labelled with the caller's own pools.
    #[inline(always)]
    pub(super) unsafe fn around(lane: &'static PrivateLane) -> &'static Self {
        // SAFETY: only `new` opens such lanes, in the first field of a pool.
        unsafe { &*(PrivateMagazine::address_around(lane) as *const Self) }
    }

    /// # Safety
    /// The result is dropped before the next call.
    #[inline(always)]
    pub(super) unsafe fn magazine<'a>(&'static self, bags: &'a Bags) -> Loaded<'a> {
        // SAFETY: one thread has the pool, and the caller vouches for the rest.
        unsafe { self.magazine.load(bags, self.class) }
    }

    /// The same, for a caller that has the class at hand.
    ///
    /// # Safety
    /// As above, and the class is the pool's.
    #[inline(always)]
    pub(super) unsafe fn magazine_of<'a>(&'static self, bags: &'a Bags, class: &'static Class) -> Loaded<'a> {
        // SAFETY: passed on to the caller.
        unsafe { self.magazine.load(bags, class) }
    }

    pub(super) fn tend(
        &'static self,
        typed: &Typed,
        now_ms: impl Fn() -> Option<u64>,
    ) -> Result<(), Violation> {
        self.small.take().into_iter().for_each(|small| self.succeed(typed, small));
        // SAFETY: it ends with this function.
        let mut magazine = unsafe { self.magazine(typed.bags) };
        magazine.patrol(self.visits.replace(self.visits.get() + 1))?;
        let Some(now) = magazine.is_purgeable().then(now_ms).flatten() else { return Ok(()) };
        if magazine.was_used() {
            self.used_at_ms.set(Some(now));
        } else if self.used_at_ms.get().is_some_and(|then| now.saturating_sub(then) >= PATIENCE_MS) {
            self.used_at_ms.set(None);
            magazine.trim()?;
        }
        Ok(())
    }

    pub(super) fn trim(&'static self, typed: &Typed) -> Result<(), Violation> {
        self.small.take().into_iter().for_each(|small| self.succeed(typed, small));
        // SAFETY: it ends with the call.
        unsafe { self.magazine(typed.bags) }.trim()
    }
}
