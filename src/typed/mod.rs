//! Typed isolation: a slot is reused only by the thread and the context that used it first.
//!
//! Each thread has a pool for every context and class that it has met. A pool grows up in stages:
//!
//! | stage | its blocks lie in | and once freed |
//! | --- | --- | --- |
//! | first block | a slot from the class's `dispenser` | the slot is never used again |
//! | `small` | a few slots that it keeps, among those of other small pools | the pool finds them free |
//! | `full` | sub-bags of its own, behind a magazine | they go to the magazine, or through an `outbox` |
//!
//! The label of a sub-bag's lane tells the stages apart, so slots need no metadata for it.

mod context;
mod dispenser;
mod full;
mod outbox;
mod pools;
mod quick;
mod small;
mod table;
#[cfg(test)]
mod tests;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub use context::Context;
use dispenser::{Dispensers, Fate};
pub(crate) use pools::Pools;

use crate::bag::{Bags, PrivateLane, Slot};
use crate::block::Request;
use crate::cache::Cache;
use crate::config::Class;
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Owner;
use crate::sys::lock::{Fork, Mutex};

/// What all threads share.
pub(crate) struct Typed {
    bags: &'static Bags,
    dispensers: Dispensers,
    /// For threads that are past their last destructor, and for the outboxes of big slots.
    common: Mutex<Option<&'static mut Pools>>,
    pools: AtomicUsize,
    full_pools: AtomicUsize,
    merged_blocks: AtomicUsize,
}

impl Typed {
    pub(crate) fn new(bags: &'static Bags) -> Option<&'static Self> {
        let typed = Self {
            bags,
            dispensers: Dispensers::new(bags)?,
            common: Mutex::new(None),
            pools: AtomicUsize::new(0),
            full_pools: AtomicUsize::new(0),
            merged_blocks: AtomicUsize::new(0),
        };
        Some(bags.space.keep(typed)?)
    }

    /// Runs `work` on the thread's pools, or on the common ones. Gives nothing if memory has run out.
    fn with_pools<R>(&self, cache: Option<&mut Cache>, work: impl FnOnce(&mut Pools) -> R) -> Option<R> {
        let Some(cache) = cache else {
            let mut common = self.common.lock();
            if common.is_none() {
                *common = Pools::new(self.bags, false);
            }
            return common.as_deref_mut().map(work);
        };
        // SAFETY: the cache is borrowed for as long as the reference lives.
        unsafe { self.own_pools(cache) }.map(work)
    }

    /// # Safety
    /// As for [`Pools::of`].
    unsafe fn own_pools(&self, cache: &mut Cache) -> Option<&'static mut Pools> {
        if cache.pools == 0 {
            cache.pools = core::ptr::from_mut(Pools::new(self.bags, true)?) as usize;
        }
        // SAFETY: passed on to the caller.
        unsafe { Pools::of(cache) }
    }

    pub(crate) fn allocate(
        &self,
        cache: Option<&mut Cache>,
        context: Context,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        let serve =
            |pools: &mut Pools, random: &mut Random| pools.allocate(self, context, class, request, random);
        let outcome = match cache {
            // SAFETY: the cache is borrowed for as long as the reference lives.
            Some(cache) => unsafe { self.own_pools(cache) }.map(|pools| serve(pools, cache.slow_call())),
            None => self.with_pools(None, |pools| serve(pools, &mut self.bags.space.random())),
        };
        outcome.unwrap_or(Err(Failure::OutOfMemory))
    }

    /// Sends a slot that has just been vacated on its way home. `owner` is its sub-bag.
    pub(crate) fn accept(
        &self,
        mut cache: Option<&mut Cache>,
        owner: Owner,
        class: &'static Class,
        slot: Slot,
    ) {
        cache.as_deref_mut().map(Cache::slow_call);
        // SAFETY: a typed heap has only private lanes, and the slot keeps its sub-bag in this one.
        let lane = unsafe { PrivateLane::of(owner) };
        match Fate::labelled(lane.label) {
            Some(Fate::Kept) => {}
            Some(Fate::Spent) => self.give_back(class, &[slot]),
            None => {
                let is_own = cache.as_ref().is_some_and(|cache| cache.pools == lane.label);
                let cache = cache.filter(|_| is_own || class.per_thread);
                if self.with_pools(cache, |pools| pools.accept(self, lane, class, slot)).is_none() {
                    self.give_back(class, &[slot]);
                }
            }
        }
    }

    /// Returns slots that were charged for to their lanes.
    fn give_back(&self, class: &'static Class, slots: &[Slot]) {
        self.bags.give_back(class, slots);
        self.bags.space.ledger.refund(slots.len() * class.slot());
    }

    /// A thread's turn of housekeeping.
    pub(crate) fn tend(&self, cache: &mut Cache) -> Result<(), Violation> {
        self.with_pools(Some(cache), |pools| pools.tend(self)).unwrap_or(Ok(()))?;
        let mut common = self.common.try_lock();
        common.as_mut().and_then(|common| common.as_deref_mut()).map_or(Ok(()), |pools| pools.tend(self))
    }

    /// Gives up what this thread's pools can spare, without shortening any delay.
    pub(crate) fn trim(&self, cache: Option<&mut Cache>) -> Result<(), Violation> {
        self.with_pools(cache, |pools| pools.trim(self)).unwrap_or(Ok(()))?;
        self.with_pools(None, |pools| pools.trim(self)).unwrap_or(Ok(()))
    }

    /// Empties this thread's magazines, for when address space has run out.
    pub(crate) fn drain(&self, cache: Option<&mut Cache>) {
        self.with_pools(cache, |pools| pools.drain(self));
    }

    /// The number of pools, of those that are full, and of blocks whose context got no pool of its own.
    pub(crate) fn counts(&self) -> [usize; 3] {
        [&self.pools, &self.full_pools, &self.merged_blocks].map(|count| count.load(Relaxed))
    }

    /// Takes the locks in the order in which they nest, all before those of the bags.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.common);
        self.dispensers.hold_locks(self.bags, fork);
    }
}
