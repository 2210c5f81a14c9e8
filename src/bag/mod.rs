//! Slots, the sub-bags that hold them, and one locked bag of sub-bags for each class.

mod bitmap;
mod diagnose;
mod private;
mod purge;
mod shelf;
mod sub_bag;
mod sweep;
mod warden;
mod word;

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

pub(crate) use private::PrivateLane;
pub(crate) use shelf::LANES;
use shelf::Shelf;
use sub_bag::{LEAD, SubBag};
pub(crate) use warden::{STRIPE, Slot, Warden};

use crate::config::{Class, ClassId};
use crate::space::{Backing, GRANULE, Space};
use crate::sys::lock::{Fork, Mutex};
use crate::sys::pages::{HUGE_PAGE, Hint, Pages, align_up};

/// Sub-bags grow with their class up to this size, or else to a few slots.
const USUAL_SUB_BAG: usize = 256 << 10;
const SLOTS_IN_BIG_SUB_BAG: usize = 4;

/// Blocks in slots up to this size touch nearly every page, so memory given early is not wasted.
const DENSE_SLOT: usize = 8 << 10;

/// A class of dense slots gets huge pages once it is this big, which bounds the share left unused.
const HUGE_FROM: usize = 4 << 20;

/// All zero bytes are an empty bag.
#[repr(align(64))]
struct Bag {
    stock: Mutex<Stock>,
    /// The head of a list that only grows, and can be read without the lock.
    newest: AtomicPtr<SubBag>,
    /// The number of warm slots. Written under the lock.
    warm: AtomicUsize,
}

struct Stock {
    shelf: Shelf,
    /// The size of all sub-bags that have addresses.
    bytes: usize,
    /// Where the patrol goes on: a sub-bag and an offset into its slots.
    patrolled: (Option<&'static SubBag>, usize),
}

impl Bag {
    fn sub_bags(&self) -> impl Iterator<Item = &'static SubBag> + use<> {
        // SAFETY: the pointer is null, or a header that lives for good.
        core::iter::successors(unsafe { self.newest.load(Acquire).as_ref() }, |sub_bag| sub_bag.older)
    }
}

pub(crate) struct Bags {
    pub(crate) space: &'static Space,
    bags: &'static [Bag; ClassId::COUNT],
    /// Bytes of cold slots ever given out.
    warmed: AtomicUsize,
}

impl Bags {
    pub(crate) fn new(space: &'static Space) -> Option<Self> {
        // SAFETY: zero bytes are empty bags.
        Some(Self { space, bags: unsafe { space.zeroed() }?, warmed: AtomicUsize::new(0) })
    }

    fn bag(&self, class: &Class) -> &Bag {
        &self.bags[class.id.index()]
    }

    pub(crate) fn warden(&self, class: &'static Class) -> Warden {
        Warden::of(self.space.config, class)
    }

    /// Fills `slots` from its end, in address order, and returns how many places at its start stay empty.
    ///
    /// With `soon`, all the slots are about to be used, so their pages are fetched in one call.
    pub(crate) fn take(
        &self,
        class: &'static Class,
        lane: usize,
        slots: &mut [MaybeUninit<Slot>],
        soon: bool,
    ) -> usize {
        let bag = self.bag(class);
        let (mut missing, mut warm, mut fresh) = (slots.len(), 0, None);
        let mut stock = bag.stock.lock();
        while missing > 0 {
            let found = stock.shelf.best_for(lane).or_else(|| self.grow(class, &mut stock, lane));
            let Some(sub_bag) = found.or_else(|| stock.shelf.any()) else { break };
            let is_warm = sub_bag.warm.count() > 0;
            let (before, mut lowest, mut highest) = (missing, usize::MAX, 0);
            if is_warm { &sub_bag.warm } else { &sub_bag.cold }.take_lowest(missing, |index| {
                missing -= 1;
                slots.get_mut(missing).into_iter().for_each(|place| _ = place.write(sub_bag.slot(index)));
                (lowest, highest) = (lowest.min(index), index);
            });
            stock.shelf.file(sub_bag, lane);
            if is_warm {
                warm += before - missing;
            } else if highest + 1 == lowest + (before - missing)
                && sub_bag.extent.get().backing == Backing::Small
            {
                // Scattered cold slots share their pages with live ones, so only a run needs memory.
                fresh = Some((sub_bag.slot(lowest).start, sub_bag.slot(highest + 1).start));
            }
        }
        self.remove_warm(class, warm);
        drop(stock);

        let cold = slots.len() - missing - warm;
        if cold > 0 {
            self.warmed.fetch_add(cold * class.slot(), Relaxed);
        }
        if let Some((start, end)) = fresh.filter(|_| soon && class.slot() <= DENSE_SLOT) {
            Pages::around(start, end, self.space.config.page).hint(Hint::PopulateForWriting);
        }
        missing
    }

    /// Takes back free slots that [`Self::take`] gave out for `class`.
    pub(crate) fn give_back(&self, class: &'static Class, slots: &[Slot]) {
        let bag = self.bag(class);
        let mut stock = bag.stock.lock();
        for &slot in slots {
            // SAFETY: a slot's sub-bag is in the map while the slot is out.
            let sub_bag = unsafe { SubBag::of(self.space.map.owner(slot.start)) };
            sub_bag.warm.insert(sub_bag.index_of(slot));
            if sub_bag.warm.count() == 1 {
                stock.shelf.file(sub_bag, sub_bag.lane.get());
            }
        }
        bag.warm.store(bag.warm.load(Relaxed) + slots.len(), Relaxed);
        self.space.ledger.add_idle(slots.len() * class.slot());
    }

    /// The caller holds the bag's lock.
    fn remove_warm(&self, class: &Class, count: usize) {
        if count > 0 {
            let warm = &self.bag(class).warm;
            warm.store(warm.load(Relaxed) - count, Relaxed);
            self.space.ledger.remove_idle(count * class.slot());
        }
    }

    /// Adds a sub-bag, which has at least one free slot.
    #[cold]
    fn grow(&self, class: &'static Class, stock: &mut Stock, lane: usize) -> Option<&'static SubBag> {
        let private = PrivateLane::numbered(lane);
        let bytes = private.map_or(stock.bytes, PrivateLane::bytes);
        let (space, bag) = (self.space, self.bag(class));
        let (settings, mut random) = (&space.config.settings, space.random());
        let huge = settings.huge_pages && space.config.page == 4096 && class.slot() <= DENSE_SLOT;
        let sub_bag = match stock.shelf.vacant() {
            Some(vacant) => vacant,
            None => {
                let usual = (bytes / 2).min(USUAL_SUB_BAG.max(SLOTS_IN_BIG_SUB_BAG * class.slot()));
                let len = align_up(LEAD + class.slot() * (usual / class.slot()).max(1), GRANULE);
                let len = if huge && bytes >= HUGE_FROM { HUGE_PAGE } else { len };
                let sub_bag = SubBag::new(space, class, len, bag.sub_bags().next())?;
                bag.newest.store(core::ptr::from_ref(sub_bag).cast_mut(), Release);
                stock.shelf.file(sub_bag, 0);
                sub_bag
            }
        };
        let mut take = |backing| space.take_extent(sub_bag.len, backing, &mut random);
        let extent = (huge && sub_bag.len == HUGE_PAGE).then(|| take(Backing::Huge)).flatten();
        sub_bag.extent.set(extent.or_else(|| take(Backing::Small))?);
        stock.bytes += sub_bag.len;
        private.inspect(|lane| lane.adopt(sub_bag));

        sub_bag.cold.fill(sub_bag.slots);
        for index in (0..sub_bag.slots).take_while(|_| settings.overprovision > 0) {
            if sub_bag.cold.count() > 1 && random.chance(settings.overprovision) {
                sub_bag.cold.remove(index);
            }
        }
        sub_bag.usable.set(sub_bag.cold.count());
        space.map.assign(sub_bag.extent.get().pages, sub_bag.owner());
        Some(sub_bag)
    }

    pub(crate) fn is_used(&self, class: &Class) -> bool {
        self.bag(class).sub_bags().next().is_some()
    }

    /// Bytes of slots ever given out that may have needed new memory.
    pub(crate) fn warmed(&self) -> usize {
        self.warmed.load(Relaxed)
    }

    pub(crate) fn hold_locks(&self, fork: Fork) {
        self.space.config.classes.all().iter().for_each(|class| fork.hold(&self.bag(class).stock));
    }
}
