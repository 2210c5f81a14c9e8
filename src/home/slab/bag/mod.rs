//! Slots, the sub-bags that hold them, and one locked bag of sub-bags for each class.

mod aside;
mod bitmap;
mod diagnose;
mod exit;
mod free_slot;
mod front;
mod lanes;
mod live_slot;
mod patrol;
mod private;
mod purge;
mod slot;
mod sub_bag;
mod walk;
#[cfg(not(ravelin_without = "malloc"))]
mod within;
mod word;

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

pub(crate) use aside::{AfterDelay, Aside, GROUP, Noted, SetAside};
pub(crate) use diagnose::Spot;
pub(crate) use exit::{FreeSlot, OutOfMemory, Vacated, Wait, reopen};
use lanes::Lanes;
pub(crate) use patrol::Patrol;
pub(crate) use slot::{Slot, SlotOps};
use sub_bag::{Idle, LEAD, SubBag};
pub(crate) use sub_bag::{LANES, Lane, PrivateLane};
#[cfg(not(ravelin_without = "malloc"))]
pub(crate) use within::is_within_block;

use word::Word;

use crate::config::{Class, ClassId};
use crate::space::{Backing, GRANULE, Space};
use crate::sys::lock::{Fork, Mutex};
use crate::sys::pages::{HUGE_PAGE, Hint, Pages, align_down, align_up};

/// Sub-bags grow with their class up to this size, or else to a few slots.
const USUAL_SUB_BAG: usize = 256 << 10;
const SLOTS_IN_BIG_SUB_BAG: usize = 4;

/// Above this `guard_rate`, sub-bags stay one granule long while guards can be had for them.
const DENSE_GUARD_RATE: usize = 50;

/// Blocks in slots up to this size touch nearly every page, so memory given early is not wasted.
const DENSE_SLOT: usize = 8 << 10;

/// The most memory that a big class fetches ahead of need, to save system calls.
const MOST_AHEAD: usize = 64 << 10;

/// A class of dense slots gets huge pages once it is this big, which bounds the share left unused.
const HUGE_FROM: usize = 16 << 20;

/// All zero bytes are an empty bag.
#[repr(align(64))]
struct Bag {
    state: Mutex<BagState>,
    lanes: Lanes,
    /// The head of a list that only grows, and can be read without the lock.
    newest: AtomicPtr<SubBag>,
    /// The numbers of warm and of offered slots. Written under the lock.
    warm: AtomicUsize,
    offered: AtomicUsize,
}

struct BagState {
    /// The size of all sub-bags that have addresses.
    bytes: usize,
    /// Bytes of slots that were purged, and have not been missed yet.
    given_back: usize,
    /// Where the patrol goes on: a sub-bag and an offset into its slots.
    patrolled: (Option<&'static SubBag>, usize),
    /// Zero, or an array that a magazine has left. Its first word leads to the next.
    spare_array: usize,
}

impl BagState {
    /// What the growth of `lane` goes by: the size of its class, or a private lane's own.
    fn bytes_behind(&self, lane: Lane) -> usize {
        if let Lane::Private(lane) = lane { lane.bytes.get() } else { self.bytes }
    }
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
    pub(crate) aside: Aside,
    /// Held by the one thread that is giving memory back, which no allocation or free waits for.
    releasing: Mutex<()>,
    /// Held to read slots that are in use, and to take away their addresses.
    walk: Mutex<walk::Walk>,
}

impl Bags {
    pub(crate) fn new(space: &'static Space) -> Option<Self> {
        let (releasing, walk) = Default::default();
        // SAFETY: zero bytes are empty bags.
        Some(Self { space, bags: unsafe { space.zeroed() }?, aside: Aside::default(), releasing, walk })
    }

    fn bag(&self, class: &Class) -> &'static Bag {
        &self.bags[class.id.index()]
    }

    pub(crate) fn ops(&self, class: &'static Class) -> SlotOps {
        SlotOps::of(self.space.config, class)
    }

    /// Fills `slots` from its end, in address order, and returns how many places at its start stay empty.
    ///
    /// With `soon`, all the slots are about to be used, so their pages are fetched in one call.
    pub(crate) fn take(
        &self,
        class: &'static Class,
        lane: Lane,
        slots: &mut [MaybeUninit<FreeSlot>],
        soon: bool,
    ) -> usize {
        let bag = self.bag(class);
        let (mut missing, mut fresh, mut huge) = (slots.len(), [Pages::default(); 2], Pages::default());
        let mut state = bag.state.lock();
        let (page, ahead) = (self.space.config.page, (state.bytes_behind(lane) / 32).min(MOST_AHEAD));
        while missing > 0 {
            let found = bag.lanes.best_for(lane).or_else(|| self.grow(class, &mut state, lane));
            let Some(sub_bag) = found.or_else(|| bag.lanes.any()) else { break };
            let idle = sub_bag.idle();
            let Some(set) = sub_bag.free_sets().into_iter().find(|set| set.count() > 0) else { break };
            let (before, first) = (missing, sub_bag.slot(0));
            if sub_bag.cold.count() == sub_bag.usable.get() && self.suits_a_huge_page(sub_bag) {
                sub_bag.may_be_huge.set(true);
                huge = sub_bag.extent.get().pages;
            }
            let (slot_len, word_len) = (class.slot(), Word::bytes(class.narrow));
            let mut places = slots.get_mut(..missing).unwrap_or_default().iter_mut().rev();
            let taken = set.take_lowest(missing, |index| {
                let slot =
                    Slot { start: first.start + index * slot_len, word: first.word + index * word_len };
                // SAFETY: the set has just given the index up.
                places.next().map(|place| place.write(unsafe { FreeSlot::out_of_bag(slot) }));
            });
            missing = places.len();
            self.refile(sub_bag, idle, lane);
            let is_cold = core::ptr::eq(set, &sub_bag.cold);
            if class.is_closed() {
                continue;
            }
            if is_cold {
                self.space.idle.note_fresh((before - missing) * slot_len, &mut state.given_back);
            }
            if (is_cold || core::ptr::eq(set, &sub_bag.offered)) && soon && class.slot() <= DENSE_SLOT {
                let pages =
                    Pages::around(sub_bag.slot(taken.start).start, sub_bag.slot(taken.end).start, page);
                // A batch seldom spans more than two sub-bags. The pages of earlier ones are left to faults.
                fresh = [fresh[1], sub_bag.to_populate(pages, align_down(ahead, page))];
            }
        }
        drop(state);

        fetch_huge_page(huge);
        fresh.into_iter().for_each(populate);
        missing
    }

    fn suits_a_huge_page(&self, sub_bag: &SubBag) -> bool {
        sub_bag.len == HUGE_PAGE
            && sub_bag.extent.get().pages.start.is_multiple_of(HUGE_PAGE)
            && sub_bag.class.slot() <= DENSE_SLOT
            && self.space.config.wants_huge_pages()
    }

    /// Takes back free slots that [`Self::take`] gave out for `class`.
    pub(crate) fn give_back(&self, class: &'static Class, slots: impl IntoIterator<Item = FreeSlot>) {
        let (bag, mut rest) = (self.bag(class), slots.into_iter().map(|free| free.slot()).peekable());
        if rest.peek().is_none() {
            return;
        }
        let (_state, mut warm) = (bag.state.lock(), 0);
        while let Some(first) = rest.next() {
            // SAFETY: a slot's sub-bag is in the map while the slot is out.
            let sub_bag = unsafe { SubBag::of(self.space.map.entry(first.start)) };
            debug_assert!(sub_bag.class.id == class.id);
            let (words, shift) =
                (sub_bag.word(0)..sub_bag.word(sub_bag.slots), Word::bytes(class.narrow).ilog2());
            let more = core::iter::from_fn(|| rest.next_if(|slot| words.contains(&slot.word)));
            let same = core::iter::once(first).chain(more);
            let indices = same.map(|slot| (slot.word - words.start) >> shift);
            if class.is_closed() {
                // These never have memory, so they are not idle, and no patrol or purge meets them.
                sub_bag.cold.insert_all(indices);
                bag.lanes.file(sub_bag, sub_bag.lane.get());
                continue;
            }
            let count = sub_bag.warm.insert_all(indices);
            if sub_bag.warm.count() == count {
                bag.lanes.file(sub_bag, sub_bag.lane.get());
            }
            warm += count + sub_bag.unpin_if_due();
        }
        bag.warm.store(bag.warm.load(Relaxed) + warm, Relaxed);
        self.space.ledger.add_idle(warm * class.slot());
    }

    /// Brings the lists and the totals up to date with a sub-bag that had `before` idle. The caller holds the lock.
    fn refile(&self, sub_bag: &'static SubBag, before: Idle, lane: Lane) {
        let (bag, slot, now) = (self.bag(sub_bag.class), sub_bag.class.slot(), sub_bag.idle());
        bag.lanes.file(sub_bag, lane);
        bag.warm.store(bag.warm.load(Relaxed) + now.warm - before.warm, Relaxed);
        if now.offered != before.offered {
            bag.offered.store(bag.offered.load(Relaxed) + now.offered - before.offered, Relaxed);
            self.space.ledger.change_offered(before.offered * slot, now.offered * slot);
        }
        let (was_idle, is_idle) = (before.warm + before.offered, now.warm + now.offered);
        if is_idle < was_idle {
            self.space.ledger.remove_idle((was_idle - is_idle) * slot);
        } else if is_idle > was_idle {
            self.space.ledger.add_idle((is_idle - was_idle) * slot);
        }
    }

    /// Room for all the slots that a magazine of `class` can hold.
    pub(crate) fn take_array(&self, class: &Class) -> Option<*mut Slot> {
        let (mut state, len) = (self.bag(class).state.lock(), usize::from(class.most_cached()));
        if state.spare_array == 0 {
            return Some(self.space.metadata_bytes(len * size_of::<Slot>())? as *mut Slot);
        }
        let array = state.spare_array as *mut Slot;
        // SAFETY: `recycle_array` wrote the link, and the array has been the bag's since.
        state.spare_array = unsafe { array.cast::<usize>().read() };
        Some(array)
    }

    /// # Safety
    /// The array came from [`Self::take_array`] for this class, and is not used again.
    pub(crate) unsafe fn recycle_array(&self, class: &Class, array: *mut Slot) {
        let mut state = self.bag(class).state.lock();
        // SAFETY: passed on to the caller.
        unsafe { array.cast::<usize>().write(core::mem::replace(&mut state.spare_array, array as usize)) };
    }

    /// Adds a sub-bag, which has at least one free slot.
    #[cold]
    fn grow(&self, class: &'static Class, state: &mut BagState, lane: Lane) -> Option<&'static SubBag> {
        let bytes = state.bytes_behind(lane);
        let (space, bag) = (self.space, self.bag(class));
        let (settings, mut random) = (&space.config.settings, space.random());
        let huge = space.config.wants_huge_pages() && class.slot() <= DENSE_SLOT && !class.is_closed();
        let sub_bag = match bag.lanes.vacant.front() {
            Some(vacant) => vacant,
            None => {
                let is_dense = settings.guard_rate > DENSE_GUARD_RATE && space.guards.can_be_dense();
                let most = if is_dense {
                    GRANULE - LEAD
                } else {
                    USUAL_SUB_BAG.max(SLOTS_IN_BIG_SUB_BAG * class.slot())
                };
                let len =
                    align_up(LEAD + class.slot() * ((bytes / 2).min(most) / class.slot()).max(1), GRANULE);
                let len = if huge && !is_dense && bytes >= HUGE_FROM { HUGE_PAGE } else { len };
                let sub_bag = SubBag::new(space, class, len, bag.sub_bags().next(), |slots| {
                    self.aside.room_for(slots)
                })?;
                bag.newest.store(core::ptr::from_ref(sub_bag).cast_mut(), Release);
                bag.lanes.file(sub_bag, lane);
                sub_bag
            }
        };
        let mut take = |backing| space.take_extent(sub_bag.len, backing, &mut random);
        let extent = (huge && sub_bag.len == HUGE_PAGE).then(|| take(Backing::Huge)).flatten();
        let small =
            || if class.is_closed() { space.take_closed_extent(sub_bag.len) } else { take(Backing::Small) };
        sub_bag.extent.set(extent.or_else(small)?);
        state.bytes += sub_bag.len;
        if let Lane::Private(lane) = lane {
            lane.adopt(sub_bag);
        }

        sub_bag.cold.fill(sub_bag.slots);
        for index in (0..sub_bag.slots).take_while(|_| settings.overprovision > 0) {
            if sub_bag.cold.count() > 1 && random.chance(settings.overprovision) {
                sub_bag.cold.remove(index);
            }
        }
        sub_bag.usable.set(sub_bag.cold.count());
        space.map.assign(sub_bag.extent.get().pages, sub_bag.entry());
        Some(sub_bag)
    }

    pub(crate) fn is_used(&self, class: &Class) -> bool {
        self.bag(class).sub_bags().next().is_some()
    }

    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.releasing);
        fork.hold(&self.walk);
        for class in self.space.config.classes.all() {
            fork.hold(&self.bag(class).state);
        }
    }
}

/// One call is cheaper than a fault for each page, and than two where the first access is a check.
fn populate(pages: Pages) {
    if !pages.is_empty() {
        pages.hint(Hint::PopulateForWriting);
    }
}

/// Asks for a huge page only while it is fetched. Where the wish stays, the kernel fills purged holes in again.
fn fetch_huge_page(sub_bag: Pages) {
    if !sub_bag.is_empty() && sub_bag.hint(Hint::Huge) {
        let lead = sub_bag.start as *mut u8;
        // SAFETY: the sub-bag has slots out, so it is mapped. Its first byte lies before any slot.
        unsafe { lead.write_volatile(0) };
        sub_bag.hint(Hint::NotHuge);
    }
}
