//! Stands in front of the real system in unit tests: it counts each call, and fails those that it is told to.
//!
//! Counts and orders belong to the calling thread, so tests that run side by side do not meet.
#![cfg_attr(loom, allow(dead_code, reason = "the races use no mock"))]

use core::cell::Cell;
use core::ops::Range;

use super::change::Change;
use super::native;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Map,
    Unmap,
    Revoke,
    Protect,
    Purge,
    Offer,
    Mark,
    Unmark,
    Hint,
    Wait,
    Wake,
    WatchExit,
    Clock,
    Core,
    Entropy,
}

const KINDS: usize = Call::Entropy as usize + 1;

std::thread_local! {
    static MADE: [Cell<usize>; KINDS] = const { [const { Cell::new(0) }; KINDS] };
    static FAILING: [Cell<(usize, usize)>; KINDS] = const { [const { Cell::new((0, 0)) }; KINDS] };
}

impl Call {
    pub(crate) const ON_PAGES: [Self; 9] = [
        Self::Map,
        Self::Unmap,
        Self::Revoke,
        Self::Protect,
        Self::Purge,
        Self::Offer,
        Self::Mark,
        Self::Unmark,
        Self::Hint,
    ];

    /// How many such calls this thread has made, the failed ones included.
    pub(crate) fn count(self) -> usize {
        MADE.with(|made| made[self as usize].get())
    }

    /// Fails these of the coming calls, the next being number zero. This replaces any earlier order.
    pub(crate) fn fail(self, calls: Range<usize>) {
        let [start, end] = [calls.start, calls.end].map(|call| call.saturating_add(self.count()));
        FAILING.with(|failing| failing[self as usize].set((start, end)));
    }

    pub(crate) fn fail_all(self) {
        self.fail(0..usize::MAX);
    }

    pub(crate) fn mend(self) {
        self.fail(0..0);
    }

    /// Counts one call, and makes it unless it is to fail.
    fn make<R>(self, call: impl FnOnce() -> R) -> Option<R> {
        let number = MADE.with(|made| made[self as usize].replace(self.count() + 1));
        let (start, end) = FAILING.with(|failing| failing[self as usize].get());
        (!(start..end).contains(&number)).then(call)
    }
}

pub(crate) mod memory {
    pub(crate) use super::native::memory::*;
    use super::{Call, Change, native};
    use crate::sys::pages::{Access, Pages, Refused};

    pub(crate) fn map(near: usize, len: usize, access: Access) -> Option<Pages> {
        Call::Map.make(|| native::memory::map(near, len, access))?
    }

    pub(crate) fn map_aligned(len: usize, align: usize, page: usize, access: Access) -> Option<Pages> {
        Call::Map.make(|| native::memory::map_aligned(len, align, page, access))?
    }

    pub(crate) unsafe fn apply(pages: Pages, change: Change) -> Result<(), Refused> {
        let call = match change {
            Change::Unmap => Call::Unmap,
            Change::Revoke => Call::Revoke,
            Change::Protect(_) => Call::Protect,
            Change::Purge | Change::Discard => Call::Purge,
            Change::Offer => Call::Offer,
            Change::Mark => Call::Mark,
            Change::Unmark => Call::Unmark,
            Change::Hint(_) => Call::Hint,
        };
        // SAFETY: passed on to the caller.
        call.make(|| unsafe { native::memory::apply(pages, change) }).unwrap_or(Err(Refused))
    }
}

pub(crate) mod futex {
    use core::sync::atomic::AtomicU32;

    pub(crate) use super::native::futex::*;
    use super::{Call, native};

    pub(crate) fn wait(word: &AtomicU32, expected: u32) {
        Call::Wait.make(|| native::futex::wait(word, expected));
    }

    pub(crate) fn wake_one(word: &AtomicU32) {
        Call::Wake.make(|| native::futex::wake_one(word));
    }
}

pub(crate) mod thread {
    pub(crate) use super::native::thread::*;
    use super::{Call, native};

    pub(crate) fn watch_exit(nonzero: usize) -> bool {
        Call::WatchExit.make(|| native::thread::watch_exit(nonzero)) == Some(true)
    }
}

pub(crate) mod clock {
    use super::{Call, native};

    pub(crate) fn now_ms() -> Option<u64> {
        Call::Clock.make(native::clock::now_ms)?
    }
}

pub(crate) mod cores {
    use super::{Call, native};

    pub(crate) fn current() -> Option<usize> {
        Call::Core.make(native::cores::current)?
    }
}

pub(crate) mod process {
    pub use super::native::process::*;
    use super::{Call, native};

    /// What a failed call leaves to work with.
    pub(crate) const SHARED_ENTROPY: [u8; 16] = [7; 16];

    pub(crate) fn entropy() -> ([u8; 16], bool) {
        Call::Entropy.make(native::process::entropy).unwrap_or((SHARED_ENTROPY, false))
    }
}
