//! A bin for a busy context: a magazine like any other, over sub-bags of its own.

use core::cell::Cell;

use super::Typed;
use super::fresh::Reuse;
use super::small::SmallBin;
use crate::config::Class;
use crate::home::slab::bag::{Bags, PrivateLane};
use crate::home::slab::{Loaded, PrivateMagazine};
use crate::report::Violation;

/// Big slots lose their pages once their bin has been unused for this long.
const PATIENCE_MS: u64 = 100;

/// Only the thread whose bins it is among may use it.
#[repr(C)]
pub(super) struct FullBin {
    magazine: PrivateMagazine,
    class: &'static Class,
    /// The same thread's next older one.
    pub(super) older: Option<&'static Self>,
    /// What it grew out of, while some of those blocks are still live.
    small: Cell<Option<&'static mut SmallBin>>,
    /// It has allocated since housekeeping last came by. Kept for purgeable slots only.
    was_used: Cell<bool>,
    /// When it was last seen to be in use, or nothing once it has been purged.
    used_at_ms: Cell<Option<u64>>,
}

impl FullBin {
    pub(super) fn new(
        bags: &Bags,
        class: &'static Class,
        label: usize,
        older: Option<&'static Self>,
    ) -> Option<&'static Self> {
        let bin = bags.space.metadata_bytes(size_of::<Self>())? as *mut Self;
        // SAFETY: the bytes are fresh, aligned, zero and never freed, and every field is written.
        unsafe {
            PrivateMagazine::open(&raw mut (*bin).magazine, bags, class, label);
            (&raw mut (*bin).class).write(class);
            (&raw mut (*bin).older).write(older);
            (&raw mut (*bin).small).write(Cell::new(None));
            (&raw mut (*bin).was_used).write(Cell::new(false));
            (&raw mut (*bin).used_at_ms).write(Cell::new(None));
            Some(&*bin)
        }
    }

    #[inline(always)]
    pub(super) fn note_use(&self) {
        self.was_used.set(true);
    }

    pub(super) fn succeed(&self, typed: &Typed, small: &'static mut SmallBin) {
        self.small.set((!small.wind_down(typed, self.class)).then_some(small));
    }

    /// # Safety
    /// The lane is labelled with the caller's own bins.
    #[inline(always)]
    pub(super) unsafe fn around(lane: &'static PrivateLane) -> &'static Self {
        debug_assert!(Reuse::labelled(lane.label).is_none());
        // SAFETY: only `new` opens such lanes, in the first field of a bin.
        unsafe { &*(PrivateMagazine::address_around(lane) as *const Self) }
    }

    /// # Safety
    /// The result is dropped before the next call.
    #[inline(always)]
    pub(super) unsafe fn magazine<'a>(&'static self, bags: &'a Bags) -> Loaded<'a> {
        // SAFETY: one thread has the bin, and the caller vouches for the rest.
        unsafe { self.magazine.load(bags, self.class) }
    }

    /// The same, for a caller that has the class at hand.
    ///
    /// # Safety
    /// As above, and the class is the bin's.
    #[inline(always)]
    pub(super) unsafe fn magazine_of<'a>(&'static self, bags: &'a Bags, class: &'static Class) -> Loaded<'a> {
        debug_assert!(core::ptr::eq(class, self.class));
        // SAFETY: passed on to the caller.
        unsafe { self.magazine.load(bags, class) }
    }

    pub(super) fn tend(
        &'static self,
        typed: &Typed,
        now_ms: impl Fn() -> Option<u64>,
    ) -> Result<(), Violation> {
        if let Some(small) = self.small.take() {
            self.succeed(typed, small);
        }
        // SAFETY: it ends with this function.
        let mut magazine = unsafe { self.magazine(typed.bags) };
        magazine.patrol()?;
        let Some(now) = magazine.is_purgeable().then(now_ms).flatten() else { return Ok(()) };
        if self.was_used.take() {
            self.used_at_ms.set(Some(now));
        } else if self.used_at_ms.get().is_some_and(|then| now.saturating_sub(then) >= PATIENCE_MS) {
            self.used_at_ms.set(None);
            magazine.trim()?;
        }
        Ok(())
    }

    pub(super) fn trim(&'static self, typed: &Typed) -> Result<(), Violation> {
        if let Some(small) = self.small.take() {
            self.succeed(typed, small);
        }
        // SAFETY: it ends with the call.
        unsafe { self.magazine(typed.bags) }.trim()
    }
}
