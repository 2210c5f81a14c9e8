//! The one rule for idle memory, which holds no block but still has its pages.
//!
//! The heap keeps `retain` bytes of it, or half of what is in use, and as much again as it has given back and then
//! had to fetch again. But near its peak it gives back two bytes for each fresh one, and every two seconds half of
//! what has lain unused. No thread runs in the background: slow calls ask what is due.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::Space;
use crate::sys::os::clock;

/// Less idle memory than this is not worth a system call.
const TRIFLE: usize = 512 << 10;

/// Fresh pages are paid for in steps of this size.
const STEP: usize = 128 << 10;

/// Idle memory may always raise the peak by one part in this many.
const PEAK_SHARE: usize = 64;

/// No bigger block keeps its memory once it is freed. glibc maps such blocks afresh too.
pub(crate) const LARGEST_WARM: usize = 33 << 20;

/// A smaller one that is freed and made again takes turns with this many others, for the sake of the delay.
const TURNS: usize = 3;

const HALF_LIFE_MS: u64 = 2000;

/// How idle memory is given up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Release {
    /// It goes at once.
    Purge,
    /// It goes when the system is short of memory, and until then costs no fault to use again.
    Offer,
}

/// Races between threads only shift what is due from one call to the next.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Idle {
    /// Bytes that were given back and then needed again.
    missed: AtomicUsize,
    /// Bytes of fresh pages that have not been paid for.
    fresh: AtomicUsize,
    aged_at_ms: AtomicU64,
    /// The fewest idle bytes since then.
    unused: AtomicUsize,
}

impl Idle {
    /// A home takes `bytes` that have no memory. It has `given_back` some that it has not yet missed.
    pub(crate) fn note_fresh(&self, bytes: usize, given_back: &mut usize) {
        let missed = bytes.min(*given_back);
        *given_back -= missed;
        self.note_missed(missed);
        if bytes > 0 {
            self.fresh.fetch_add(bytes, Relaxed);
        }
    }

    pub(crate) fn note_missed(&self, bytes: usize) {
        if bytes > 0 {
            self.missed.fetch_add(bytes, Relaxed);
        }
    }

    /// How many bytes have lain unused for too long, if it is time to look.
    fn stale(&self, idle: usize) -> Option<usize> {
        if idle < self.unused.load(Relaxed) {
            self.unused.store(idle, Relaxed);
        }
        let (now, then) = ((idle > TRIFLE).then(clock::now_ms)??, self.aged_at_ms.load(Relaxed));
        let half_lives = now.saturating_sub(then) / HALF_LIFE_MS;
        (half_lives > 0).then(|| self.aged_at_ms.compare_exchange(then, now, Relaxed, Relaxed).ok())??;
        let unused = self.unused.load(Relaxed).saturating_sub(TRIFLE);
        let stale = unused - (unused >> half_lives.min(63));
        self.unused.store(idle.saturating_sub(stale), Relaxed);
        self.missed.store(self.missed.load(Relaxed).saturating_sub(stale), Relaxed);
        Some(stale)
    }
}

impl Space {
    /// The idle bytes that may stay out of the system's reach. The program may rest for good at any time.
    fn firm_allowance(&self) -> usize {
        self.config.settings.retain.max(self.ledger.held() / 2)
    }

    /// How many idle bytes are to be purged now, and whether a half-life has just ended.
    ///
    /// Besides the ledger's idle bytes, `parked` ones wait in caches.
    #[inline]
    pub(crate) fn due_for_purge(&self, parked: usize) -> (usize, bool) {
        let (idle, missed) = (self.ledger.idle() + parked, self.idle.missed.load(Relaxed));
        let allowance = self.firm_allowance() + missed;
        // A little more goes than must, so that the next free need not purge again.
        let mut due = if idle > allowance { idle - allowance + allowance / 16 } else { 0 };
        if self.idle.fresh.load(Relaxed) >= STEP {
            let (fresh, peak) = (self.idle.fresh.swap(0, Relaxed), self.ledger.peak());
            let for_turns = if fresh <= LARGEST_WARM { TURNS * fresh } else { 0 };
            let earned = missed.min(self.config.settings.retain.max(for_turns));
            let ceiling = peak + (peak / PEAK_SHARE).max(TRIFLE).max(earned);
            due = due.max((self.ledger.held() + idle).saturating_sub(ceiling).min(2 * fresh));
        }
        self.idle.stale(idle).map_or((due, false), |stale| (due.max(stale), true))
    }

    /// How many idle bytes are to be offered now.
    #[inline]
    pub(crate) fn due_for_offer(&self) -> usize {
        let (firm, allowance) =
            (self.ledger.idle().saturating_sub(self.ledger.offered()), self.firm_allowance());
        if firm > allowance { firm - allowance + allowance / 16 } else { 0 }
    }
}
