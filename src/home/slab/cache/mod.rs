//! Candidates, delay queues and the patrol: in each thread's cache, and in one shared magazine per class.
//!
//! The shared one serves big slots, and a thread's first few blocks of a class, so that idle threads
//! hold next to nothing.

mod countdown;
mod magazine;
mod private;
mod release;
mod thread;

use core::sync::atomic::AtomicUsize;

use magazine::{Magazine, Supply};
pub(crate) use private::{Loaded, PrivateMagazine};
use release::is_purgeable;
pub(crate) use thread::Cache;

use crate::block::Request;
use crate::config::{Class, ClassId};
use crate::home::slab::bag::{Bags, LANES, Lane, Slot};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::sys::lock::{Fork, Mutex};

/// After this many allocations and frees in a class, a thread takes its shared magazine over.
const SHARED_USES: u8 = 32;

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

#[derive(Default)]
struct Roster {
    /// The caches of threads that have exited.
    idle: Option<&'static mut Cache>,
    threads_in_lane: [usize; LANES],
}

pub(crate) struct Caches {
    pub(crate) bags: Bags,
    shared: &'static [Shared; ClassId::COUNT],
    roster: Mutex<Roster>,
    parked: AtomicUsize,
}

impl Caches {
    pub(crate) fn new(bags: Bags) -> Option<Self> {
        // SAFETY: zero bytes are unlocked, empty magazines.
        let shared = unsafe { bags.space.zeroed() }?;
        Some(Self { shared, bags, roster: Mutex::default(), parked: AtomicUsize::new(0) })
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

    /// A cache for one thread, in the least used lane.
    pub(crate) fn attach(&self) -> Option<&'static mut Cache> {
        let mut roster = self.roster.lock();
        let cache = roster.idle.take().or_else(|| Cache::new(self.bags.space))?;
        roster.idle = cache.next_idle.take();
        let (lane, threads) =
            roster.threads_in_lane.iter_mut().enumerate().min_by_key(|(_, threads)| **threads)?;
        *threads += 1;
        cache.lane = lane;
        cache.end_turn();
        cache.plan_sample(self.bags.space.config.settings.trap_sample);
        Some(cache)
    }

    pub(crate) fn detach(&self, cache: &'static mut Cache) {
        for class in self.classes() {
            let (lane, (magazine, _)) = (cache.lane, cache.magazine(class.id));
            if !magazine.is_empty() {
                magazine.bequeath(self.supply(class, lane), &mut self.shared(class).lock());
            }
            if magazine.uses != 0 {
                magazine.uses = 0;
            }
        }
        let mut roster = self.roster.lock();
        roster.threads_in_lane[cache.lane % LANES] -= 1;
        cache.next_idle = roster.idle.take();
        roster.idle = Some(cache);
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
            let (supply, (own, generator)) = (self.supply(class, cache.lane), cache.magazine(class.id));
            if class.per_thread && own.is_empty() {
                own.uses = own.uses.saturating_add(1);
                if own.uses > SHARED_USES {
                    core::mem::swap(own, &mut self.shared(class).lock());
                    own.draw(generator.roll().0);
                    return work(own, supply, Some(generator));
                }
            } else if class.per_thread {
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
        cache.reseed(self.bags.space);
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
        fork.hold(&self.roster);
        for class in self.classes() {
            fork.hold(self.shared(class));
        }
        self.bags.hold_locks(fork);
    }
}
