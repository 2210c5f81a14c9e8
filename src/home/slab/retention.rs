//! When free memory goes back to the system. No thread runs in the background: slow calls decide.
//!
//! Purging costs page faults if the memory is needed again, so each rule bounds how often that happens.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::cache::Caches;
use crate::report::Violation;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::clock;

/// Less idle memory than this is not worth a system call.
const TRIFLE: usize = 1 << 20;

/// With this much to `retain`, the watermark rises by all that is purged. With half, by a quarter.
const RETAIN_FOR_FULL_RISE: usize = 32 << 20;

const REGRET_HALF_LIFE_MS: u64 = 1000;

/// Memory that lies idle for this long loses half of its pages.
const IDLE_HALF_LIFE_MS: u64 = 8000;

#[derive(Default)]
pub(crate) struct Retention {
    /// The footprint up to which the heap may grow without looking for idle memory first.
    watermark: AtomicUsize,
    /// Idle bytes to keep, because purging down to fewer was lately followed by needing them again.
    regret: AtomicUsize,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    purged: usize,
    warmed_at_purge: usize,
    regret_aged_at_ms: u64,
    /// The fewest and the most idle bytes seen since then.
    swing: (usize, usize),
    idle_aged_at_ms: u64,
    /// The fewest idle bytes seen since then.
    least_idle: usize,
}

impl Retention {
    /// Before a new peak: one class's idle memory is no use to another, so it should go first.
    pub(crate) fn before_growth(&self, caches: &Caches, upcoming: usize) -> Result<(), Violation> {
        let ledger = &caches.bags.space.ledger;
        let (idle, parked, watermark) = (ledger.idle(), caches.parked(), self.watermark.load(Relaxed));
        let footprint = ledger.held() + idle + parked + upcoming;
        if footprint <= watermark {
            return Ok(());
        }
        let kept = (TRIFLE / 2).max(footprint / 16);
        let (purged, unparked) = (idle.saturating_sub(kept), parked.saturating_sub(kept));
        // Rising with each purge bounds all of them together, unless the program's needs keep shifting.
        let retain = caches.bags.space.config.settings.retain;
        let rise = (purged + unparked) / RETAIN_FOR_FULL_RISE.div_ceil(retain + 1).pow(2);
        let highest = ledger.peak() + retain.max(ledger.peak() / 2);
        let lowest = footprint - purged - unparked + kept;
        self.watermark.store((watermark.max(lowest) + rise).min(highest).max(lowest), Relaxed);
        caches.purge_parked(kept)?;
        caches.bags.purge_down_to(kept)
    }

    /// After a peak: keeps what the `retain` option allows, or half of what is in use.
    ///
    /// What regret keeps beyond that is offered to the system, since the program may now rest for good.
    pub(crate) fn after_free(&self, caches: &Caches) -> Result<(), Violation> {
        let (bags, ledger) = (&caches.bags, &caches.bags.space.ledger);
        let firm = bags.space.config.settings.retain.max(ledger.held() / 2);
        // Growth in another class looks like regret too, so it may not keep more than the peak needed.
        let regret = || self.regret.load(Relaxed).min(ledger.peak().saturating_sub(ledger.held()));
        let allowance = || firm.max(regret());
        if ledger.idle() <= allowance() {
            return if bags.warm() > firm { bags.offer_down_to(firm - firm / 16) } else { Ok(()) };
        }
        let Some(mut history) = self.history.try_lock() else { return Ok(()) };
        let needed_again = history.purged.min(bags.warmed() - history.warmed_at_purge);
        if needed_again > 0 {
            self.regret.store(allowance() + needed_again, Relaxed);
        }
        let kept = allowance() - allowance() / 16;
        history.purged = history.purged - needed_again + ledger.idle().saturating_sub(kept);
        history.warmed_at_purge = bags.warmed();
        drop(history);
        bags.purge_down_to(kept)
    }

    /// As time passes: forgets old regrets, and purges what has stayed idle.
    pub(crate) fn age(&self, caches: &Caches) -> Result<(), Violation> {
        let idle = caches.bags.space.ledger.idle();
        let Some(mut history) = self.history.try_lock() else { return Ok(()) };
        history.least_idle = history.least_idle.min(idle);
        let Some(now) = clock::now_ms() else { return Ok(()) };
        let halvings = half_lives(&mut history.regret_aged_at_ms, now, REGRET_HALF_LIFE_MS);
        let (low, high) = (history.swing.0.min(idle), history.swing.1.max(idle));
        history.swing = if halvings > 0 { (idle, idle) } else { (low, high) };
        // While idle memory keeps being taken and given back, the regret still holds.
        let regret = self.regret.load(Relaxed);
        if halvings > 1 || high - low < regret / 2 {
            self.regret.store(regret >> halvings, Relaxed);
        }
        history.purged >>= halvings;
        let halvings = half_lives(&mut history.idle_aged_at_ms, now, IDLE_HALF_LIFE_MS);
        if halvings == 0 {
            drop(history);
            return self.after_free(caches);
        }
        let kept = (idle - history.least_idle + (history.least_idle >> halvings)).max(TRIFLE);
        history.least_idle = kept;
        drop(history);
        caches.purge_parked(usize::MAX)?;
        caches.bags.purge_down_to(kept)
    }

    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.history);
    }
}

/// How many half-lives have passed `since` a time. If any have, that time becomes now.
fn half_lives(since: &mut u64, now: u64, half_life: u64) -> u64 {
    let passed = now.saturating_sub(*since) / half_life;
    if passed > 0 {
        *since = now;
    }
    passed.min(u64::from(usize::BITS - 1))
}
