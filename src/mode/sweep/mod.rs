//! `sweep_at`: freed memory goes to no new block while a word points into it.
//!
//! A freed slot serves its usual delay, and is then set aside, as a freed large block is at once. When enough has
//! been, one thread runs a [`Round`]: it searches for pointers, and lets go of whatever has none. Freed memory is
//! wiped and so holds no pointers itself, which makes one linear pass enough.

mod counters;
mod policy;
mod quarry;
mod round;
mod slots;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use counters::Counters;
pub(crate) use policy::SettingAside;
use round::Round;

use crate::block::{Claim, Lookup, Request, Resize};
use crate::home::large::Large;
use crate::home::slab::Caches;
use crate::home::{Caller, Home};
use crate::mode::scan;
use crate::report::{Failure, Violation};
use crate::space::Entry;
use crate::stats::Stats;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::process;

/// A large block that waits without memory counts as one part in this many of its addresses.
const ADDRESSES_PER_BYTE: usize = 64;

/// Referenced memory below one part in this many of the address space is not why that has run out, and stays
/// held. Otherwise one big request, or the limit on mappings, would end every wait.
const NEGLIGIBLE_SHARE: usize = 16;

/// While one thread sweeps, others go on until this percentage of what started it has been freed. Then they wait.
const BACKLOG: usize = 150;

/// Allows for what magazines have set aside, and have yet to count.
const UNCOUNTED: usize = 2 << 20;

pub(crate) struct Sweep {
    caches: &'static Caches,
    large: &'static Large,
    /// Its lock comes before those of the homes.
    round: Mutex<Round>,
    /// The next sweep is due once [`Self::freed`] has reached this.
    threshold: AtomicUsize,
    counters: Counters,
}

impl Sweep {
    /// The inner `None` is for options that do not sweep, and the outer for lack of memory.
    pub(crate) fn if_wanted(caches: &'static Caches, large: &'static Large) -> Option<Option<&'static Self>> {
        let space = caches.bags.space;
        if space.config.settings.sweep_at == 0 {
            return Some(None);
        }
        let round = Round::new(&caches.bags, large)?;
        let threshold = AtomicUsize::new(round.threshold());
        let (round, counters) = (Mutex::new(round), Counters::default());
        Some(Some(space.keep(Self { caches, large, round, threshold, counters })?))
    }

    /// The figures that `ravelin status` reads from outside.
    pub(crate) fn counters(&self) -> [(&'static str, &AtomicUsize); 4] {
        self.counters.by_name()
    }

    /// What has been set aside since the last sweep began, in bytes of memory.
    fn freed(&self) -> usize {
        let large = &self.large.aside;
        self.caches.bags.aside.bytes.load(Relaxed)
            + large.memory.load(Relaxed)
            + large.addresses.load(Relaxed) / ADDRESSES_PER_BYTE
    }

    /// The caller holds no lock and no magazine.
    #[inline]
    pub(crate) fn sweep_if_due(&self) -> Result<(), Violation> {
        if self.is_due() { self.sweep_or_wait() } else { Ok(()) }
    }

    fn is_due(&self) -> bool {
        self.freed() >= self.threshold.load(Relaxed) || self.caches.bags.aside.has_suspect.load(Relaxed)
    }

    #[cold]
    fn sweep_or_wait(&self) -> Result<(), Violation> {
        let is_behind = || self.freed() >= self.threshold.load(Relaxed) / 100 * BACKLOG;
        match self.round.try_lock().or_else(|| is_behind().then(|| self.round.lock())) {
            Some(mut round) if self.is_due() => self.sweep(&mut round, true),
            _ => Ok(()),
        }
    }

    /// Unless `is_for_all`, it searches only if something was set aside since the last time.
    fn sweep(&self, round: &mut Round, is_for_all: bool) -> Result<(), Violation> {
        // These go down only at the end, so that threads which outrun the sweep have to wait.
        let totals = [&self.caches.bags.aside.bytes, &self.large.aside.memory, &self.large.aside.addresses];
        self.caches.bags.aside.has_suspect.store(false, Relaxed);
        let counted = totals.map(|total| total.load(Relaxed));
        let outcome = round.run(is_for_all, &self.counters);
        for (total, counted) in totals.into_iter().zip(counted) {
            total.fetch_sub(counted, Relaxed);
        }
        self.threshold.store(round.threshold(), Relaxed);
        outcome
    }

    /// For a request that the system has refused.
    #[cold]
    pub(crate) fn make_room(&self, bytes: usize) -> Result<(), Violation> {
        let could_help = self.counters.referenced_bytes.load(Relaxed) > bytes / NEGLIGIBLE_SHARE;
        self.sweep(&mut self.round.lock(), could_help)
    }

    /// For one that `memory_limit` has refused. Returns whether a sweep could help, and so has run.
    #[cold]
    pub(crate) fn make_room_under_limit(&self, bytes: usize) -> Result<bool, Violation> {
        let bags = &self.caches.bags;
        // What the last sweep held back does not count against the limit.
        let fresh = bags.aside.bytes.load(Relaxed) + self.large.aside.memory.load(Relaxed) + UNCOUNTED;
        if bytes > fresh && bags.space.ledger.would_refuse(bytes - fresh) {
            return Ok(false);
        }
        self.sweep(&mut self.round.lock(), false).map(|()| true)
    }

    /// At a real limit on address space: ends the wait of some that the last sweep held back. Returns whether it did.
    #[cold]
    pub(crate) fn give_up(&self) -> bool {
        self.round.lock().release_some(process::address_limit() / NEGLIGIBLE_SHARE, &self.counters)
    }
}

/// It places no block. As a home it is offered each slow request first, and takes part in `trim` and `fork`.
impl Home for Sweep {
    fn allocate(&self, _: &mut Caller, _: Request) -> Result<Option<usize>, Failure> {
        Ok(self.sweep_if_due().map(|()| None)?)
    }

    fn free(&self, _: &mut Caller, _: Entry, pointer: usize, _: Claim) -> Result<(), Violation> {
        Err(Violation::ForeignFree { pointer })
    }

    fn try_resize(&self, _: Entry, pointer: usize, _: Claim, _: Request) -> Result<Resize, Violation> {
        Err(Violation::ForeignFree { pointer })
    }

    fn look_up(&self, _: Entry, _: usize) -> Lookup {
        Lookup::Foreign
    }

    /// The slab checks its freed slots wherever they wait.
    fn verify(&self, _: &mut dyn FnMut(Violation)) {}

    fn count(&self, stats: &mut Stats) {
        self.counters.fill(stats);
        let fresh = self.caches.bags.aside.bytes.load(Relaxed) + self.large.aside.addresses.load(Relaxed);
        stats.quarantined_bytes = stats.referenced_bytes + fresh;
    }

    fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.round);
        if fork == Fork::After {
            scan::after_fork();
        }
    }

    fn trim(&self, _: &mut Caller) -> Result<bool, Violation> {
        let mut round = self.round.lock();
        self.sweep(&mut round, false)?;
        round.purge()
    }
}
