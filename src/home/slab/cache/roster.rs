//! Which threads have caches, how they earn magazines, and how those that wait lose them again.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::{Cache, Caches, Lease};
use crate::config::Class;
use crate::home::slab::bag::LANES;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::clock;

/// A thread earns a magazine by this many uses of the shared one, while other threads hold next to nothing.
const LEAST_PRICE: usize = 32;

/// The price rises by one for each time that this goes into the magazine's bytes times the other threads'.
const SCARCITY: usize = 1 << 27;

/// All threads together hold at most this much in magazines.
const TOTAL_BYTES: usize = 128 << 20;

/// A thread loses its magazines between one and two of these periods after its last call.
const SWEEP_MS: u64 = 100;

/// Besides the first thread, this many keep their leases for good, after this many turns.
const MOST_EXCLUSIVE: usize = 8;
const EXCLUSIVE_FROM: u32 = 256;

#[derive(Default)]
pub(super) struct Roster {
    /// A sweep holds this lock throughout, so that neither an exit nor a `fork` meets one.
    members: Mutex<Members>,
    /// The sum of the caches' `held`.
    held: AtomicUsize,
    exclusive: AtomicUsize,
    swept_at_ms: AtomicU64,
}

#[derive(Default)]
struct Members {
    /// The caches of threads that have exited.
    idle: Option<&'static mut Cache>,
    newest: Option<&'static Lease>,
    threads_in_lane: [usize; LANES],
}

impl Roster {
    /// Returns whether `uses` have earned a magazine, which then counts as the cache's.
    pub(super) fn grant(&self, cache: &mut Cache, class: &Class, uses: u16) -> bool {
        // Damage or a limit may empty a magazine, which stays the cache's.
        if cache.granted.contains(class.id) || usize::from(uses) <= LEAST_PRICE {
            return cache.granted.contains(class.id);
        }
        let (bytes, total) = (usize::from(class.most_cached()) * class.slot(), self.held.load(Relaxed));
        let price = LEAST_PRICE + bytes * total.saturating_sub(cache.held) / SCARCITY;
        let is_earned = (usize::from(uses) > price || uses == u16::MAX) && total + bytes <= TOTAL_BYTES;
        if is_earned {
            cache.granted.insert(class.id);
            cache.held += bytes;
            self.held.fetch_add(bytes, Relaxed);
        }
        is_earned
    }

    pub(super) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.members);
    }
}

impl Caches {
    /// A cache for one thread, in the least used lane. Its lease is entered.
    pub(crate) fn attach(&self) -> Option<&'static mut Cache> {
        let mut members = self.roster.members.lock();
        let turns = if members.newest.is_none() { EXCLUSIVE_FROM } else { 0 };
        let cache = match members.idle.take() {
            Some(cache) => cache,
            None => {
                let lease = Cache::with_lease(self.bags.space, members.newest)?;
                members.newest = Some(lease);
                // SAFETY: the cache is new, and its lease is entered.
                unsafe { &mut *lease.cache() }
            }
        };
        members.idle = cache.next_idle.take();
        let (lane, threads) =
            members.threads_in_lane.iter_mut().enumerate().min_by_key(|(_, threads)| **threads)?;
        *threads += 1;
        (cache.lane, cache.turns) = (lane, turns);
        cache.end_turn();
        cache.plan_sample(self.bags.space.config.settings.sample_rate());
        Some(cache)
    }

    /// Enters a lease, after any sweep that has it now.
    pub(crate) fn enter_for_good(&self, lease: &Lease) {
        let _members = self.roster.members.lock();
        lease.enter();
    }

    /// Takes the cache of a thread that has ended. Its lease stays entered.
    pub(crate) fn detach(&self, cache: &'static mut Cache) {
        self.empty(cache);
        if core::mem::take(&mut cache.is_exclusive) {
            // A recount misses a thread that a forking signal handler interrupted as it joined.
            let _ = self.roster.exclusive.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
        let mut members = self.roster.members.lock();
        members.threads_in_lane[cache.lane % LANES] -= 1;
        cache.next_idle = members.idle.take();
        members.idle = Some(cache);
    }

    /// Returns whether the cache's thread is busy enough never to leave its lease again.
    pub(crate) fn make_exclusive(&self, cache: &mut Cache) -> bool {
        let join = |count| (count <= MOST_EXCLUSIVE).then_some(count + 1);
        cache.is_exclusive = cache.turns >= EXCLUSIVE_FROM
            && self.roster.exclusive.fetch_update(Relaxed, Relaxed, join).is_ok();
        cache.is_exclusive
    }

    /// In a forked child, whose only thread has the cache `own`: the places of the others are free again.
    pub(crate) fn recount_exclusive(&self, own: Option<&Cache>) {
        self.roster.exclusive.store(own.is_some_and(|cache| cache.is_exclusive).into(), Relaxed);
    }

    /// Moves a cache's slots to the shared magazines and the bags.
    fn empty(&self, cache: &mut Cache) {
        for class in self.classes().iter().filter(|class| class.per_thread) {
            let (lane, (magazine, _)) = (cache.lane, cache.magazine(class.id));
            if !magazine.is_empty() {
                magazine.bequeath(self.supply(class, lane), &mut self.shared(class).lock());
            }
            // Reading first leaves untouched pages without memory.
            if magazine.uses != 0 {
                magazine.uses = 0;
            }
        }
        cache.granted = Default::default();
        self.roster.held.fetch_sub(core::mem::take(&mut cache.held), Relaxed);
    }

    /// The bytes that all threads' magazines can hold.
    #[cfg(all(test, not(loom)))]
    pub(crate) fn held(&self) -> usize {
        self.roster.held.load(Relaxed)
    }

    /// Sweeps, if that is due.
    pub(crate) fn sweep_in_time(&self) {
        let Some(now) = clock::now_ms() else { return };
        if now >= self.roster.swept_at_ms.load(Relaxed) + SWEEP_MS {
            self.roster.swept_at_ms.store(now, Relaxed);
            self.sweep();
        }
    }

    /// Empties the caches of the threads that have made no call since the last sweep.
    pub(crate) fn sweep(&self) {
        let Some(members) = self.roster.members.try_lock() else { return };
        for lease in core::iter::successors(members.newest, |lease| lease.older) {
            lease.sweep(|cache| self.empty(cache));
        }
    }
}
