//! Typed isolation: a slot is reused only by the thread and the context that used it first.
//!
//! Each thread has a bin for every context and class that it has met: the options call it a typed pool.
//! A bin grows up in stages:
//!
//! | stage | its blocks lie in | and once freed |
//! | --- | --- | --- |
//! | first block | a slot from the class's `fresh` ones | the slot is never used again |
//! | `small` | a few slots that it keeps, among those of other small bins | the bin finds them free |
//! | `full` | sub-bags of its own, behind a magazine | they go to the magazine, or through a `remote` queue |
//!
//! The label of a sub-bag's lane tells the stages apart, so slots need no metadata for it.

mod bins;
mod fresh;
mod full;
mod owners;
mod quick;
mod remote;
mod small;
mod table;
#[cfg(test)]
mod tests;
mod threads;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use bins::Bins;
use fresh::{FreshSlots, Reuse};
pub(crate) use quick::OwnBins;

use crate::block::Request;
use crate::config::Class;
use crate::home::Caller;
use crate::home::slab::bag::{self, Bags, FreeSlot, OutOfMemory, PrivateLane, Vacated, Wait};
use crate::home::slab::{Cache, Caches, Policy};
use crate::options::Profile;
use crate::report::{Failure, Violation};
use crate::stats::Stats;
use crate::sys::lock::{Fork, Mutex};

/// What all threads share.
pub(crate) struct Typed {
    caches: &'static Caches,
    bags: &'static Bags,
    fresh: FreshSlots,
    /// For threads that are past their last destructor, and for the remote queues of big slots.
    common: Mutex<Option<&'static mut Bins>>,
    /// Zero, or the address of the cache that a thread left last. Its bins lead to the next.
    left_cache: Mutex<usize>,
    bins: AtomicUsize,
    full_bins: AtomicUsize,
    merged_blocks: AtomicUsize,
}

/// The wait of a slot that no magazine queues. A small bin and a remote queue count its delay before they
/// come here, and a slot that is never used again needs none.
struct Counted;

impl Wait for Counted {
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        Some(slot)
    }
}

fn release(slot: Vacated) -> Option<FreeSlot> {
    bag::reopen(slot, Counted)
}

impl Typed {
    /// The inner `None` is for the other profiles, and the outer for lack of memory.
    pub(crate) fn if_wanted(caches: &'static Caches) -> Option<Option<&'static Self>> {
        let bags = &caches.bags;
        if bags.space.config.settings.profile != Profile::Typed {
            return Some(None);
        }
        let (common, left_cache, bins, full_bins, merged_blocks) = Default::default();
        let fresh = FreshSlots::new(bags)?;
        let typed = Self { caches, bags, fresh, common, left_cache, bins, full_bins, merged_blocks };
        Some(Some(bags.space.keep(typed)?))
    }

    /// Runs `work` on the thread's bins, or on the common ones. Gives nothing if memory has run out.
    fn with_bins<R>(&self, cache: Option<Cache>, work: impl FnOnce(&mut Bins) -> R) -> Option<R> {
        // SAFETY: the cache is this thread's, and no caller nests two uses of it.
        if let Some(bins) = cache.and_then(|cache| unsafe { Bins::of(cache) }) {
            if core::mem::take(&mut bins.has_forked) {
                bins.turn.start_over(self.bags.space);
            }
            return Some(work(bins));
        }
        let mut common = self.common.lock();
        if common.is_none() {
            *common = Bins::new(self.bags);
        }
        let bins = common.as_deref_mut()?;
        // Nothing tells these bins of a fork.
        bins.turn.random = self.bags.space.random();
        Some(work(bins))
    }

    /// Returns slots that were charged for to their lanes.
    fn give_back(&self, class: &'static Class, slots: impl IntoIterator<Item = FreeSlot>) {
        let mut count = 0;
        self.bags.give_back(class, slots.into_iter().inspect(|_| count += 1));
        self.bags.space.ledger.refund(count * class.slot());
    }

    /// The number of bins, of those that are full, and of blocks whose context got no bin of its own.
    fn counts(&self) -> [usize; 3] {
        [&self.bins, &self.full_bins, &self.merged_blocks].map(|count| count.load(Relaxed))
    }
}

impl Policy for Typed {
    unsafe fn allocate(
        &self,
        caller: &mut Caller,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        // SAFETY: passed on to the caller.
        let serve = |bins: &mut Bins| unsafe { bins.allocate(self, caller.context, class, request) };
        self.with_bins(caller.cache, serve).unwrap_or(Err(Failure::OutOfMemory))
    }

    /// Sends the slot on its way home.
    unsafe fn accept(&self, caller: &mut Caller, class: &'static Class, slot: Vacated) {
        // SAFETY: a typed heap has only private lanes, and the slot keeps its sub-bag in this one.
        let lane = unsafe { PrivateLane::of(self.bags.space.map.entry(slot.slot().start())) };
        match Reuse::labelled(lane.label) {
            // Its bin finds it by its word.
            Some(Reuse::ByItsBin) => {}
            Some(Reuse::Never) => self.give_back(class, release(slot)),
            None => {
                let is_own = |cache: &Cache| cache.attachment().load(Relaxed) == lane.label;
                let (cache, mut slot) =
                    (caller.cache.filter(|cache| is_own(cache) || !class.shared), Some(slot));
                self.with_bins(cache, |bins| {
                    // SAFETY: the slot is of this lane and class.
                    slot.take().map(|slot| unsafe { bins.accept(self, lane, class, slot) })
                });
                self.give_back(class, slot.and_then(|slot| bag::reopen(slot, OutOfMemory)));
            }
        }
    }

    fn take_turn(&self, caller: &mut Caller, _: &'static Class) -> Result<bool, Violation> {
        let count_call = |cache| self.with_bins(Some(cache), |bins| bins.turn.count_slow(self.bags.space));
        if caller.cache.and_then(count_call) != Some(true) {
            return Ok(false);
        }
        self.with_bins(caller.cache, |bins| bins.tend(self)).unwrap_or(Ok(()))?;
        let mut common = self.common.try_lock();
        common.as_mut().and_then(|common| common.as_deref_mut()).map_or(Ok(()), |bins| bins.tend(self))?;
        Ok(true)
    }

    fn takes_sample(&self, caller: &mut Caller, _: &'static Class) -> bool {
        self.with_bins(caller.cache, |bins| bins.turn.takes_sample(self.bags.space)) == Some(true)
    }

    fn trim(&self, caller: &mut Caller) -> Result<(), Violation> {
        self.with_bins(caller.cache, |bins| bins.trim(self)).unwrap_or(Ok(()))?;
        self.with_bins(None, |bins| bins.trim(self)).unwrap_or(Ok(()))
    }

    fn drain(&self, caller: &mut Caller) {
        self.with_bins(caller.cache, |bins| bins.drain(self));
    }

    fn diverge(&self, caller: &Caller) {
        owners::forget_all();
        // SAFETY: the cache is this thread's. A call that the fork has interrupted only reads the flag.
        if let Some(bins) = caller.cache.and_then(|cache| unsafe { Bins::of(cache) }) {
            bins.has_forked = true;
        }
    }

    fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.left_cache);
        fork.hold(&self.common);
        self.fresh.hold_locks(self.bags, fork);
    }

    fn count(&self, stats: &mut Stats) {
        [stats.typed_pools, stats.typed_full_pools, stats.typed_merged_blocks] = self.counts();
    }

    /// A mapping's addresses would not stay with one context.
    fn needs_slots(&self) -> bool {
        true
    }
}
