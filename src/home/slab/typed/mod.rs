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
mod quick;
mod remote;
mod small;
mod table;
#[cfg(test)]
mod tests;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::block::Context;
use crate::options::Profile;
pub(crate) use bins::Bins;
use fresh::{FreshSlots, Reuse};

use crate::block::Request;
use crate::config::Class;
use crate::home::slab::bag::{Bags, PrivateLane, Slot};
use crate::home::slab::cache::Cache;
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::Entry;
use crate::sys::lock::{Fork, Mutex};

/// What all threads share.
pub(crate) struct Typed {
    bags: &'static Bags,
    fresh: FreshSlots,
    /// For threads that are past their last destructor, and for the remote queues of big slots.
    common: Mutex<Option<&'static mut Bins>>,
    bins: AtomicUsize,
    full_bins: AtomicUsize,
    merged_blocks: AtomicUsize,
}

impl Typed {
    /// The inner `None` is for the other profiles, and the outer for lack of memory.
    pub(crate) fn if_wanted(bags: &'static Bags) -> Option<Option<&'static Self>> {
        if bags.space.config.settings.profile != Profile::Typed {
            return Some(None);
        }
        let typed = Self {
            bags,
            fresh: FreshSlots::new(bags)?,
            common: Mutex::new(None),
            bins: AtomicUsize::new(0),
            full_bins: AtomicUsize::new(0),
            merged_blocks: AtomicUsize::new(0),
        };
        Some(Some(bags.space.keep(typed)?))
    }

    /// Runs `work` on the thread's bins, or on the common ones. Gives nothing if memory has run out.
    fn with_bins<R>(&self, cache: Option<&mut Cache>, work: impl FnOnce(&mut Bins) -> R) -> Option<R> {
        let Some(cache) = cache else {
            let mut common = self.common.lock();
            if common.is_none() {
                *common = Bins::new(self.bags, false);
            }
            return common.as_deref_mut().map(work);
        };
        // SAFETY: the cache is borrowed for as long as the reference lives.
        unsafe { self.own_bins(cache) }.map(work)
    }

    /// # Safety
    /// As for [`Bins::of`].
    unsafe fn own_bins(&self, cache: &mut Cache) -> Option<&'static mut Bins> {
        if cache.bins == 0 {
            cache.bins = core::ptr::from_mut(Bins::new(self.bags, true)?) as usize;
        }
        // SAFETY: passed on to the caller.
        unsafe { Bins::of(cache) }
    }

    pub(crate) fn allocate(
        &self,
        cache: Option<&mut Cache>,
        context: Context,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        let serve =
            |bins: &mut Bins, random: &mut Random| bins.allocate(self, context, class, request, random);
        let outcome = match cache {
            // SAFETY: the cache is borrowed for as long as the reference lives.
            Some(cache) => unsafe { self.own_bins(cache) }.map(|bins| serve(bins, cache.slow_call())),
            None => self.with_bins(None, |bins| serve(bins, &mut self.bags.space.random())),
        };
        outcome.unwrap_or(Err(Failure::OutOfMemory))
    }

    /// Sends a slot that has just been vacated on its way home. `entry` is its sub-bag.
    pub(crate) fn accept(
        &self,
        mut cache: Option<&mut Cache>,
        entry: Entry,
        class: &'static Class,
        slot: Slot,
    ) {
        if let Some(cache) = cache.as_deref_mut() {
            cache.slow_call();
        }
        // SAFETY: a typed heap has only private lanes, and the slot keeps its sub-bag in this one.
        let lane = unsafe { PrivateLane::of(entry) };
        match Reuse::labelled(lane.label) {
            Some(Reuse::ByItsBin) => {}
            Some(Reuse::Never) => self.give_back(class, &[slot]),
            None => {
                let is_own = cache.as_ref().is_some_and(|cache| cache.bins == lane.label);
                let cache = cache.filter(|_| is_own || class.per_thread);
                if self.with_bins(cache, |bins| bins.accept(self, lane, class, slot)).is_none() {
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
        self.with_bins(Some(cache), |bins| bins.tend(self)).unwrap_or(Ok(()))?;
        let mut common = self.common.try_lock();
        common.as_mut().and_then(|common| common.as_deref_mut()).map_or(Ok(()), |bins| bins.tend(self))
    }

    /// Gives up what this thread's bins can spare, without shortening any delay.
    pub(crate) fn trim(&self, cache: Option<&mut Cache>) -> Result<(), Violation> {
        self.with_bins(cache, |bins| bins.trim(self)).unwrap_or(Ok(()))?;
        self.with_bins(None, |bins| bins.trim(self)).unwrap_or(Ok(()))
    }

    /// Empties this thread's magazines, for when address space has run out.
    pub(crate) fn drain(&self, cache: Option<&mut Cache>) {
        self.with_bins(cache, |bins| bins.drain(self));
    }

    /// The number of bins, of those that are full, and of blocks whose context got no bin of its own.
    pub(crate) fn counts(&self) -> [usize; 3] {
        [&self.bins, &self.full_bins, &self.merged_blocks].map(|count| count.load(Relaxed))
    }

    /// Takes the locks in the order in which they nest, all before those of the bags.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.common);
        self.fresh.hold_locks(self.bags, fork);
    }
}
