//! Freed slots that are set aside after their delay, until a mode lets them go.
//!
//! Each group of 64 slots then has [`Notes`], which lie before its sub-bag's header. Nothing here takes a lock but
//! [`Bags::end_wait`], so the rest can be used while other threads are stopped.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::sub_bag::{LEAD, SubBag};
use super::word::Word;
use super::{Bags, Slot, SlotOps, Vacated, Wait, reopen};
use crate::config::Class;
use crate::report::Violation;
use crate::space::{self, Map, Owner};
use crate::sys::arch::Cpu;
use crate::sys::arch::load::load_word;
use crate::sys::pages::{HUGE_PAGE, Pages};
use crate::sys::region::Region;

pub(crate) const GROUP: usize = u64::BITS as usize;

/// Sets of the slots of one group. All zero bytes are empty ones.
#[repr(C)]
pub(crate) struct Notes {
    /// Each bit stands for a `Vacated`, which belongs to whoever clears it. These slots are charged to the ledger.
    pub(crate) aside: AtomicU64,
    /// For the mode.
    pub(crate) sets: [AtomicU64; 3],
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Aside {
    is_on: AtomicBool,
    /// The bytes that were set aside since the mode last lowered this. Magazines count in batches.
    pub(crate) bytes: AtomicUsize,
    /// One of them was seen to be written.
    pub(crate) has_suspect: AtomicBool,
}

impl Aside {
    /// Call this before the first allocation.
    pub(crate) fn turn_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    /// What the notes for a sub-bag of so many slots take.
    pub(super) fn room_for(&self, slots: usize) -> usize {
        let groups = if self.is_on.load(Relaxed) { (slots + 1).div_ceil(GROUP) } else { 0 };
        (groups * size_of::<Notes>()).next_multiple_of(align_of::<SubBag>())
    }
}

/// # Safety
/// `header` is that of a sub-bag with notes, which has this group.
#[inline(always)]
unsafe fn notes(header: usize, group: usize) -> &'static Notes {
    // SAFETY: passed on to the caller. Metadata lives for good.
    unsafe { &*(header as *const Notes).sub(group + 1) }
}

/// The wait that only a mode ends.
pub(crate) struct SetAside {
    map: Map,
    is_narrow: bool,
}

impl SetAside {
    /// # Safety
    /// The heap of `map` has [turned this on](Aside::turn_on). The value gets only its slots of the class of `ops`.
    #[inline(always)]
    pub(crate) unsafe fn new<C: Cpu>(map: Map, ops: SlotOps<C>) -> Self {
        Self { map, is_narrow: ops.is_narrow() }
    }
}

impl Wait for SetAside {
    #[inline(always)]
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        let header = self.map.entry(slot.slot().start).metadata();
        let shift = Word::bytes(self.is_narrow).ilog2();
        let index = (slot.slot().word - SubBag::word_address(header, 0, self.is_narrow)) >> shift;
        // SAFETY: a slot's sub-bag is in the map while the slot is out, and `new` vouches for the rest.
        unsafe { notes(header, index / GROUP) }.aside.fetch_or(1 << (index % GROUP), Release);
        None
    }
}

/// What follows the delay, for the rare paths that do not know. It takes slots of one class that are not charged.
#[derive(Clone, Copy)]
pub(crate) struct AfterDelay<'a>(pub(crate) &'a Bags, pub(crate) &'static Class);

impl Wait for AfterDelay<'_> {
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        let Self(bags, class) = self;
        if !bags.aside.is_on.load(Relaxed) || bags.ops(class).is_retired(slot.slot()) {
            return Some(slot);
        }
        debug_assert!(bags.space.map.entry(slot.slot().start).class() == class.id);
        bags.space.ledger.charge_past_limit(class.slot());
        bags.aside.bytes.fetch_add(class.slot(), Relaxed);
        // SAFETY: it is on, and the slot is of this class.
        unsafe { SetAside::new(bags.space.map, bags.ops(class)) }.exchange(slot)
    }
}

/// A sub-bag that has notes.
#[derive(Clone, Copy)]
pub(crate) struct Noted {
    sub_bag: &'static SubBag,
    ops: SlotOps,
    /// The address of its first slot.
    first: usize,
}

/// Which slots of a group are in which state.
#[derive(Clone, Copy)]
pub(crate) struct Census {
    /// They have a block, or a thread is changing them.
    pub(crate) in_use: u64,
    /// They have had a block, and are not in the bag.
    pub(crate) waiting: u64,
}

impl Bags {
    fn noted(&self, sub_bag: &'static SubBag, first: usize) -> Option<Noted> {
        self.aside.is_on.load(Relaxed).then(|| Noted { sub_bag, ops: self.ops(sub_bag.class), first })
    }

    /// Those that have addresses. The result is of use only for a sub-bag that has slots out, and so keeps them.
    pub(crate) fn all_noted(&self) -> impl Iterator<Item = Noted> {
        let sub_bags = self.space.config.classes.all().iter().flat_map(|class| self.bag(class).sub_bags());
        let mapped = sub_bags.filter(|sub_bag| sub_bag.first() != LEAD);
        mapped.filter_map(|sub_bag| self.noted(sub_bag, sub_bag.first()))
    }

    #[inline]
    pub(crate) fn noted_at(&self, address: usize) -> Option<Noted> {
        let entry = Some(self.space.map.entry(address)).filter(|entry| entry.owner() == Owner::Slab)?;
        // SAFETY: just checked.
        self.noted(unsafe { SubBag::of(entry) }, entry.range_start(address) + LEAD)
    }

    /// Gives the bag the slots that `wait` lets go. With `are_purged`, they have no memory.
    pub(crate) fn end_wait(
        &self,
        noted: Noted,
        slots: impl Iterator<Item = Vacated>,
        wait: impl Wait + Copy,
        are_purged: bool,
    ) {
        let (sub_bag, free) = (noted.sub_bag, slots.filter_map(|slot| reopen(slot, wait)));
        if !are_purged {
            return self.give_back(sub_bag.class, free);
        }
        let (_state, idle) = (self.bag(sub_bag.class).state.lock(), sub_bag.idle());
        sub_bag.cold.insert_all(free.map(|free| noted.index_at(free.slot().start)));
        self.refile(sub_bag, idle, sub_bag.lane.get());
    }
}

impl Noted {
    pub(crate) fn class(self) -> &'static Class {
        self.sub_bag.class
    }

    pub(crate) fn pages(self) -> Pages {
        Pages::at(self.first - LEAD, self.sub_bag.len)
    }

    pub(crate) fn groups(self) -> Range<usize> {
        0..self.sub_bag.slots.div_ceil(GROUP)
    }

    /// The slot around an address in its pages. The bytes at either end count as the nearest slot's.
    #[inline]
    pub(crate) fn index_at(self, address: usize) -> usize {
        self.class().slot_size.slots_in(address.saturating_sub(self.first)).min(self.sub_bag.slots - 1)
    }

    #[inline]
    pub(crate) fn addresses(self, indices: Range<usize>) -> Range<usize> {
        debug_assert!(indices.end <= self.sub_bag.slots);
        self.first + indices.start * self.class().slot()..self.first + indices.end * self.class().slot()
    }

    #[inline]
    pub(crate) fn notes(self, group: usize) -> &'static Notes {
        // SAFETY: the sub-bag has notes, also for the group of the slot after its last.
        unsafe { notes(core::ptr::from_ref(self.sub_bag) as usize, group.min(self.sub_bag.slots / GROUP)) }
    }

    #[inline]
    fn slot(self, index: usize) -> Slot {
        let index = index.min(self.sub_bag.slots - 1);
        Slot { start: self.first + index * self.class().slot(), word: self.sub_bag.word(index) }
    }

    /// # Safety
    /// The caller has taken this slot's bit from [`Notes::aside`], and does this once for it.
    #[inline]
    pub(crate) unsafe fn vacated(self, index: usize) -> Vacated {
        // SAFETY: passed on to the caller.
        unsafe { Vacated::assume(self.slot(index)) }
    }

    /// The bytes of the slots that are out of the bag. Other threads may be changing that.
    pub(crate) fn bytes_out(self) -> usize {
        let free = self.sub_bag.free_sets().iter().map(|set| set.glance_at_count()).sum();
        // SAFETY: the cell is metadata, which lives for good.
        let usable = unsafe { load_word(self.sub_bag.usable.as_ptr() as usize) };
        usable.saturating_sub(free) * self.class().slot()
    }

    /// Counts the slots at `indices`, which lie in one group.
    #[inline]
    pub(crate) fn census(self, indices: Range<usize>) -> Census {
        let count = indices.end.min(self.sub_bag.slots).saturating_sub(indices.start).min(GROUP);
        // SAFETY: the count ends with the last slot.
        let [used, in_use] = unsafe { self.ops.cell(self.slot(indices.start)).used_and_in_use(count) };
        let in_bag =
            self.sub_bag.free_sets().iter().fold(0, |all, set| all | set.glance(indices.start / GROUP));
        let shift = indices.start % GROUP;
        Census { in_use: in_use << shift, waiting: (used & !in_use) << shift & !in_bag }
    }

    /// Whether these slots, which have no blocks, look unwritten as far as they lie in `pages`.
    ///
    /// # Safety
    /// The sub-bag keeps its addresses meanwhile.
    #[inline]
    pub(crate) unsafe fn look_clean(self, mut indices: Range<usize>, pages: Pages) -> bool {
        let within = |bytes: Range<usize>| bytes.start.max(pages.start)..bytes.end.min(pages.end);
        if !self.class().free_canary {
            let bytes = within(self.addresses(indices));
            // SAFETY: passed on to the caller.
            return !self.class().wipe
                || self.ops.cpu.is_zero(unsafe { Region::new(bytes.start, bytes.len()) });
        }
        indices.all(|index| {
            let (slot, bytes) = (self.slot(index), within(self.addresses(index..index + 1)));
            let (from, to) = (bytes.start - slot.start, bytes.end.saturating_sub(slot.start));
            self.ops.is_clean_between(slot, self.ops.cell(slot).load(), from, to)
        })
    }

    /// Checks a slot without a block in full, which other threads may be using.
    ///
    /// # Safety
    /// As for [`Self::look_clean`].
    pub(crate) unsafe fn damage(self, index: usize) -> Option<Violation> {
        let slot = self.slot(index);
        self.ops.is_vacated(slot).then(|| self.ops.damage_from_afar(slot)).flatten()
    }

    /// Checks a slot in full, and takes it out of use for good if it is damaged.
    ///
    /// # Safety
    /// The slot is the caller's, as for [`Self::vacated`].
    pub(crate) unsafe fn check_or_retire(self, index: usize) -> Result<(), Violation> {
        self.ops.check_or_retire(self.slot(index))
    }

    /// Gives back the pages that lie within a run of slots, unless something was written there. Returns the slots
    /// on those pages. An error has the index of a slot that is now retired.
    ///
    /// # Safety
    /// The slots are the caller's, as for [`Self::vacated`].
    pub(crate) unsafe fn purge(self, run: Range<usize>) -> Result<Range<usize>, (usize, Violation)> {
        let bytes = self.addresses(run.clone());
        let start = if run.start == 0 { self.pages().start } else { bytes.start };
        let end = if run.end == self.sub_bag.slots { self.pages().end } else { bytes.end };
        let pages = Pages::within(start, end, self.ops.config.page);
        if pages.is_empty() || self.class().is_closed() {
            return Ok(0..0);
        }
        let gone = self.index_at(pages.start)..self.index_at(pages.end - 1) + 1;
        let splits_huge_page = self.sub_bag.len == HUGE_PAGE && pages.len() < HUGE_PAGE;
        self.ops
            .release_run(self.sub_bag, gone.clone(), pages, space::Release::Purge, splits_huge_page)
            .map(|()| gone)
    }
}
