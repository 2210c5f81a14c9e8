//! A run of equal slots between guard pages, and its metadata, which lies elsewhere.
//!
//! In a guarded chunk, each slot starts and ends with a page that never has access.

mod slot;

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub(super) use slot::{FENCE, Slot};

use crate::space::{Entry, GRANULE, Owner, Space};
use crate::sys::guard::Guard;
use crate::sys::pages::{Access, Pages, align_up};
use crate::sys::region::Region;

/// What two levels of 64-bit words can keep track of.
pub(super) const MOST_SLOTS: usize = 64 * 64;

/// The atomics and `slots` can be read at any time, and the cells belong to whoever holds the home's lock.
pub(super) struct Chunk {
    slots: &'static [Slot],
    first: AtomicUsize,
    slot_len: AtomicUsize,
    /// The class that it belongs to, or none for a lone block, whose pages go when it is freed.
    pub(super) class_index: Option<usize>,
    /// In a guarded chunk, the size of a page. Otherwise zero.
    guard_len: Cell<usize>,
    /// Counts a class's chunks from its first.
    pub(super) rank: usize,
    pub(super) next: Cell<Option<&'static Chunk>>,
    mapping: Cell<Pages>,
    guards: Cell<[Guard; 2]>,
    used: Cell<usize>,
    /// A bit for each slot that is out, and one for each word of those that is full.
    taken: &'static [Cell<u64>],
    full_words: Cell<u64>,
}

// SAFETY: see the rule for the cells above.
unsafe impl Sync for Chunk {}

impl Chunk {
    /// Makes the metadata for up to [`MOST_SLOTS`] slots, without addresses yet.
    pub(super) fn new(
        space: &Space,
        count: usize,
        class_index: Option<usize>,
        rank: usize,
    ) -> Option<&'static Self> {
        debug_assert!((1..=MOST_SLOTS).contains(&count));
        let (slot_bytes, words) = (count * size_of::<Slot>(), count.div_ceil(64));
        let metadata = space.metadata_bytes(slot_bytes + words * size_of::<u64>())?;
        debug_assert!(metadata.is_multiple_of(align_of::<Slot>()));
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are blank slots, none of them taken.
        let (slots, taken) = unsafe {
            let words_at = (metadata + slot_bytes) as *const Cell<u64>;
            (
                core::slice::from_raw_parts(metadata as *const Slot, count),
                core::slice::from_raw_parts(words_at, words),
            )
        };
        let chunk = space.keep(Self {
            slots,
            first: AtomicUsize::new(0),
            slot_len: AtomicUsize::new(0),
            class_index,
            guard_len: Cell::default(),
            rank,
            next: Cell::default(),
            mapping: Cell::default(),
            guards: Cell::default(),
            used: Cell::default(),
            taken,
            full_words: Cell::default(),
        })?;
        Some(chunk)
    }

    /// Gives the slots addresses. The second page of the first is a multiple of `align`.
    pub(super) fn map(&'static self, space: &Space, slot_len: usize, align: usize) -> Option<()> {
        debug_assert!(self.mapping.get().is_empty() && align.is_power_of_two());
        let page = space.config.page;
        let (lead, len) = (align.max(2 * page) - page, align_up(self.slots.len() * slot_len, page));
        let mapping = space.map_pages(align_up(lead + len + page, GRANULE), align.max(GRANULE))?;
        let first = mapping.start + lead;
        debug_assert!(mapping.start <= first - page && first + len + page <= mapping.end);
        // SAFETY: both pages are in the new mapping, outside the slots.
        self.guards
            .set([first - page, first + len].map(|at| unsafe { space.guards.install(Pages::at(at, page)) }));
        self.adopt(space, mapping, first, slot_len);
        Some(())
    }

    /// Gives the slots addresses without access, which makes this a guarded chunk.
    pub(super) fn map_closed(&'static self, space: &Space, slot_len: usize) -> Option<()> {
        let len = align_up(self.slots.len() * slot_len, GRANULE);
        let mapping = space.map_pages_with(len, GRANULE, Access::None)?;
        self.guard_len.set(space.config.page);
        self.adopt(space, mapping, mapping.start, slot_len);
        Some(())
    }

    fn adopt(&'static self, space: &Space, mapping: Pages, first: usize, slot_len: usize) {
        self.mapping.set(mapping);
        self.first.store(first, Relaxed);
        self.slot_len.store(slot_len, Relaxed);
        // SAFETY: this is that owner's record.
        space.map.assign(mapping, unsafe { Entry::new(Owner::FUZZ, core::ptr::from_ref(self) as usize) });
    }

    #[inline(always)]
    pub(super) fn is_guarded(&self) -> bool {
        self.guard_len.get() != 0
    }

    /// Makes every access fault, if the kernel lets it.
    ///
    /// # Safety
    /// No slot is live, and none is read or written again before the next [`Self::map`].
    pub(super) unsafe fn revoke(&self, space: &Space) {
        debug_assert!(self.slots.iter().all(|slot| slot.header.kind().is_none()));
        // SAFETY: passed on to the caller.
        if unsafe { self.mapping.get().revoke() }.is_err() {
            space.guards.count_skipped();
        }
    }

    /// # Safety
    /// As for [`Self::revoke`].
    pub(super) unsafe fn unmap(&self, space: &Space) {
        debug_assert!(self.used.get() == 0);
        // SAFETY: passed on to the caller.
        unsafe { space.unmap_pages(self.mapping.take()) };
        for guard in self.guards.take() {
            space.guards.forget(guard);
        }
        for slot in self.slots {
            slot.header.mark_unused();
        }
    }

    /// Gives the memory back if no slot is out, and returns the bytes of the slots that had any.
    pub(super) fn purge(&self, page: usize) -> usize {
        let warm = self.slots.iter().take_while(|slot| self.used.get() == 0 && !slot.is_blank());
        let len = warm.map(|slot| slot.header.mark_unused()).count() * self.slot_len();
        if len > 0 {
            // SAFETY: the pages hold only free slots, and nothing counts on the contents of a blank one.
            unsafe { Pages::at(self.first.load(Relaxed), align_up(len, page)).purge() };
        }
        len
    }

    /// The slot around `address`, if its `entry` is a chunk. Takes no lock.
    #[inline(always)]
    pub(super) fn slot_at(entry: Entry, address: usize) -> Option<&'static Slot> {
        if entry.owner() != Owner::FUZZ {
            return None;
        }
        // SAFETY: only `map` makes such entries, and chunks live for good.
        let chunk = unsafe { &*(entry.metadata() as *const Self) };
        chunk.slots.get(address.checked_sub(chunk.first.load(Relaxed))?.checked_div(chunk.slot_len())?)
    }

    #[inline(always)]
    fn slot_len(&self) -> usize {
        self.slot_len.load(Relaxed)
    }

    #[inline(always)]
    fn index_of(&self, slot: &Slot) -> usize {
        debug_assert!(self.slots.as_ptr_range().contains(&core::ptr::from_ref(slot)));
        (core::ptr::from_ref(slot) as usize - self.slots.as_ptr() as usize) / size_of::<Slot>()
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.used.get() == self.slots.len()
    }

    /// Takes the lowest free slot.
    #[inline(always)]
    pub(super) fn take(&'static self) -> Option<&'static Slot> {
        let high = self.full_words.get().trailing_ones() as usize;
        let word = self.taken.get(high)?;
        let low = word.get().trailing_ones() as usize;
        let slot = self.slots.get(high * 64 + low)?;
        word.set(word.get() | 1 << low);
        self.full_words.set(self.full_words.get() | u64::from(word.get() == u64::MAX) << high);
        self.used.set(self.used.get() + 1);
        slot.chunk.set(Some(self));
        Some(slot)
    }

    #[inline(always)]
    pub(super) fn put_back(&self, slot: &Slot) {
        let index = self.index_of(slot);
        if let Some(word) = self.taken.get(index / 64) {
            debug_assert!(word.get() & 1 << (index % 64) != 0 && slot.header.kind().is_none());
            word.set(word.get() & !(1 << (index % 64)));
            self.full_words.set(self.full_words.get() & !(1 << (index / 64)));
            self.used.set(self.used.get() - 1);
        }
    }
}

/// What a slot that has been taken knows through its chunk.
impl Slot {
    #[inline(always)]
    pub(super) fn start(&self) -> usize {
        self.chunk
            .get()
            .map_or(0, |chunk| chunk.first.load(Relaxed) + chunk.index_of(self) * chunk.slot_len())
    }

    /// The pages of a guarded slot that can be opened.
    #[inline(always)]
    pub(super) fn room(&self) -> Pages {
        debug_assert!(self.chunk.get().is_some_and(Chunk::is_guarded));
        let (guard, len) = self.chunk.get().map_or((0, 0), |chunk| (chunk.guard_len.get(), chunk.slot_len()));
        Pages::at(self.start() + guard, len - 2 * guard)
    }

    /// The block and its paint. A freed block that faults has none.
    #[inline(always)]
    pub(super) fn bytes(&self) -> Region {
        let (start, len) = match self.chunk.get() {
            Some(chunk) if chunk.is_guarded() => {
                let (block, room) = (self.header.block(), self.room());
                let (start, end) = (room.start.max(block.start - FENCE), room.end.min(block.end() + FENCE));
                (start, if self.is_open.get() { end - start } else { 0 })
            }
            Some(chunk) if chunk.class_index.is_some() || !self.is_freed() => {
                (self.start(), chunk.slot_len())
            }
            _ => (0, 0),
        };
        // SAFETY: a lone block has access until it is freed, a room while it is open, and other chunks for good.
        unsafe { Region::new(start, len) }
    }

    /// What the slot counts for against the memory cap or the quarantine.
    #[inline(always)]
    pub(super) fn weight(&self) -> usize {
        /// Bounds the number of mappings in the quarantine.
        const GONE: usize = 256 << 10;
        match self.chunk.get() {
            // Guards must not bring an input nearer to the memory cap.
            Some(chunk) if chunk.is_guarded() => self.header.block().size + 2 * FENCE + size_of::<Self>(),
            Some(chunk) if chunk.class_index.is_some() || !self.is_freed() => {
                chunk.slot_len() + size_of::<Self>()
            }
            _ => GONE,
        }
    }
}
