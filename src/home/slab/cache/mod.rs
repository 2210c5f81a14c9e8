//! Candidates, delay queues and the patrol: in each thread's cache, and in one shared magazine per class.
//!
//! The shared one serves big slots, and each thread until it has earned a magazine of its own.

mod buckets;
mod class_set;
mod countdown;
mod lease;
mod magazine;
mod private;
mod release;
mod roster;
mod shared;
mod thread;

use core::sync::atomic::AtomicUsize;

pub(crate) use lease::Lease;
use magazine::{Magazine, Supply};
pub(crate) use private::{Loaded, PrivateMagazine};
use release::is_purgeable;
use roster::Roster;
pub(crate) use thread::Cache;

use crate::block::Request;
use crate::config::{Class, ClassId};
use crate::home::slab::bag::{Bags, Lane, Slot};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::sys::lock::{Fork, Mutex};

/// A use of a shared magazine that has to wait for its lock counts as this many toward one of the thread's own.
const CONTENDED_USE: u16 = 256;

/// How much of a turn a slow call uses up, so that a thread with few but big blocks keeps house too.
const SLOW_CALL: i32 = 8;

/// Steps of the patrol in each magazine that a turn visits.
const STEPS: usize = 8;

/// Slots from this size on hold enough whole pages to be purged one by one.
const PURGEABLE_SLOT: usize = 16 << 10;

#[repr(align(64))]
struct Shared {
    magazine: Mutex<Magazine>,
    /// Its share of [`Caches::parked`].
    parked: AtomicUsize,
}

pub(crate) struct Caches {
    pub(crate) bags: Bags,
    shared: &'static [Shared; ClassId::COUNT],
    roster: Roster,
    parked: AtomicUsize,
}

impl Caches {
    pub(crate) fn new(bags: Bags) -> Option<Self> {
        // SAFETY: zero bytes are unlocked, empty magazines.
        let shared = unsafe { bags.space.zeroed() }?;
        Some(Self { shared, bags, roster: Roster::default(), parked: AtomicUsize::new(0) })
    }

    fn classes(&self) -> &'static [Class] {
        self.bags.space.config.classes.all()
    }

    fn shared(&self, class: &Class) -> &Mutex<Magazine> {
        &self.shared[class.id.index()].magazine
    }

    fn supply(&self, class: &'static Class, lane: usize) -> Supply<'_> {
        Supply { bags: &self.bags, class, lane: Lane::Shared(lane) }
    }

    /// Counts a use of a class, and takes its shared magazine over if the thread has earned one.
    fn owns_magazine(&self, cache: &mut Cache, class: &Class) -> bool {
        let (own, _) = cache.magazine(class.id);
        if !own.is_empty() {
            return true;
        }
        own.uses = own.uses.saturating_add(if self.shared(class).is_locked() { CONTENDED_USE } else { 1 });
        let uses = own.uses;
        let is_earned = self.roster.grant(cache, class, uses);
        if is_earned {
            let (own, _) = cache.magazine(class.id);
            core::mem::swap(own, &mut self.shared(class).lock());
            own.uses = 0;
            cache.redraw(class.id);
        }
        is_earned
    }

    /// Runs `work` on the magazine that serves this thread for `class`.
    fn with_magazine<R>(
        &self,
        cache: Option<&mut Cache>,
        class: &'static Class,
        work: impl FnOnce(&mut Magazine, Supply<'_>, Option<&mut Random>) -> R,
    ) -> R {
        let mut random = None;
        if let Some(cache) = cache {
            cache.shorten_turn(SLOW_CALL);
            let supply = self.supply(class, cache.lane);
            let is_own = class.per_thread && self.owns_magazine(cache, class);
            let (own, generator) = cache.magazine(class.id);
            if is_own {
                return work(own, supply, Some(generator));
            }
            random = Some(generator);
        }
        let mut shared = self.shared(class).lock();
        shared.uses = 1;
        let result = work(&mut shared, self.supply(class, 0), random);
        if is_purgeable(class) {
            // In the bag they count as idle.
            shared.drop_spares(self.supply(class, 0));
        }
        result
    }

    pub(crate) fn allocate(
        &self,
        cache: Option<&mut Cache>,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        self.with_magazine(cache, class, |magazine, supply, random| match random {
            Some(random) => magazine.serve(supply, request, random),
            None => magazine.serve(supply, request, &mut self.bags.space.random()),
        })
    }

    /// Takes a slot that has just been vacated.
    pub(crate) fn accept(&self, cache: Option<&mut Cache>, class: &'static Class, slot: Slot) {
        self.with_magazine(cache, class, |magazine, supply, _| magazine.accept(supply, slot));
        if is_purgeable(class) {
            self.park(class);
        }
    }

    /// Starts the thread's next turn if the last is over, and returns whether it was.
    ///
    /// Each turn patrols one class, wherever its free slots wait.
    pub(crate) fn take_turn(&self, cache: &mut Cache) -> Result<bool, Violation> {
        if cache.countdown >= 0 {
            return Ok(false);
        }
        cache.start_turn();
        cache.turns = cache.turns.saturating_add(1);
        self.sweep_in_time();
        cache.reseed(self.bags.space.random());
        let classes = self.classes().iter().enumerate();
        let mut in_turn = classes.clone().skip(cache.patrolled + 1).chain(classes);
        if let Some((index, class)) = in_turn.find(|(_, class)| self.bags.is_used(class)) {
            cache.rounds += usize::from(index <= cache.patrolled);
            cache.patrolled = index;
            let (supply, steps) =
                (self.supply(class, cache.lane), if class.neighbours == 0 { 0 } else { STEPS });
            let rounds = cache.rounds;
            cache.magazine(class.id).0.patrol(supply, rounds, steps)?;
            self.shared(class)
                .try_lock()
                .map_or(Ok(()), |mut shared| shared.patrol(supply, rounds, steps))?;
            self.bags.patrol(class)?;
        }
        Ok(true)
    }

    /// Takes the locks in the order in which they nest.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        self.roster.hold_locks(fork);
        for class in self.classes() {
            fork.hold(self.shared(class));
        }
        self.bags.hold_locks(fork);
    }
}
