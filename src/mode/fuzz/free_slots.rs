//! The free slots. The lowest is always taken first, so the order of earlier frees leaves no trace.

use super::chunk::{Chunk, MOST_SLOTS};
use super::chunk::{FENCE, Slot};
use super::guard::{self, Guarding};
use crate::block::{C_ALIGN, Request};
use crate::space::{GRANULE, Space};
use crate::sys::pages::align_up;

/// Slots grow in four steps for each doubling, from above the first size up to the second.
const SMALLEST: usize = 2 * FENCE;
const LARGEST: usize = 1 << 20;
const STEPS_LOG2: u32 = 2;
const CLASSES: usize = ((LARGEST / SMALLEST).ilog2() << STEPS_LOG2) as usize;

/// Guarded slots have room for a power of two of pages, up to the largest size. Their lists come last.
const GUARDED_CLASSES: usize = (LARGEST / 4096).ilog2() as usize + 1;
const LISTS: usize = 2 * CLASSES + GUARDED_CLASSES;

const CHUNK: usize = SMALLEST * MOST_SLOTS;
const FEWEST_SLOTS: usize = 4;

/// Idle chunks are purged each time that this much new memory has been used.
const PURGE_EVERY: usize = 128 << 20;

/// The chunks of one class that have a free slot, by rising rank.
#[derive(Clone, Copy, Default)]
struct ChunkList {
    first: Option<&'static Chunk>,
    chunks: usize,
}

pub(super) struct FreeSlots {
    space: &'static Space,
    /// Inputs have their own lists, so that what the fuzzer allocates does not move their blocks.
    classes: [ChunkList; LISTS],
    /// Metadata for lone blocks.
    spare: Option<&'static Chunk>,
    warmed: usize,
}

impl FreeSlots {
    pub(super) fn new(space: &'static Space) -> Self {
        Self { space, classes: [ChunkList::default(); LISTS], spare: None, warmed: 0 }
    }

    /// A slot with room for the block and its fences, and where the block starts. The request is possible.
    #[inline(always)]
    pub(super) fn take(&mut self, request: Request, for_input: bool) -> Option<(&'static Slot, usize)> {
        let needed = request.size.max(1) + 2 * FENCE + request.align().saturating_sub(C_ALIGN);
        // A chunk's address decides where a stricter alignment falls.
        if needed > LARGEST || request.align() > GRANULE {
            return self.take_lone(request);
        }
        let step_log2 = (needed - 1).ilog2() - STEPS_LOG2;
        let steps = ((needed - 1) >> step_log2) + 1;
        let doublings = (step_log2 + STEPS_LOG2 - SMALLEST.ilog2()) as usize;
        let class = (doublings << STEPS_LOG2) + steps - (1 << STEPS_LOG2) - 1;
        let slot = self.take_from(class + usize::from(for_input) * CLASSES, steps << step_log2)?;
        Some((slot, align_up(slot.start() + FENCE, request.align())))
    }

    uninstrumented! {
        /// The same against a guard, at a multiple of `align`, unless the block is too big or the kernel refuses.
        pub(super) fn take_guarded(&mut self, size: usize, align: usize, guarding: Guarding) -> Option<(&'static Slot, usize)> {
            let page = self.space.config.page;
            (size <= LARGEST && align <= page).then_some(())?;
            let pages = size.div_ceil(page).next_power_of_two();
            let slot = self.take_from(2 * CLASSES + pages.ilog2() as usize, (pages + 2) * page)?;
            let start = guarding.place(self.space, slot, size, align);
            if start.is_none() {
                self.put_back(slot);
            }
            Some((slot, start?))
        }
    }

    #[inline(always)]
    fn take_from(&mut self, index: usize, slot_len: usize) -> Option<&'static Slot> {
        let chunk = match self.classes.get(index)?.first {
            Some(chunk) => chunk,
            None => self.grow(index, slot_len)?,
        };
        let slot = chunk.take()?;
        if chunk.is_full() {
            self.classes.get_mut(index)?.first = chunk.next.take();
        }
        if slot.is_blank() {
            self.warm(slot_len);
        }
        Some(slot)
    }

    uninstrumented! {
        #[cold]
        fn grow(&mut self, index: usize, slot_len: usize) -> Option<&'static Chunk> {
            let list = self.classes.get_mut(index)?;
            let count = CHUNK.checked_div(slot_len)?.max(FEWEST_SLOTS);
            let chunk = Chunk::new(self.space, count, Some(index), list.chunks)?;
            if index < 2 * CLASSES { chunk.map(self.space, slot_len, 1)? } else { chunk.map_closed(self.space, slot_len)? }
            *list = ChunkList { first: Some(chunk), chunks: list.chunks + 1 };
            list.first
        }
    }

    /// A mapping for one block, with a page of paint before it and the rest of a page after it.
    #[cold]
    fn take_lone(&mut self, request: Request) -> Option<(&'static Slot, usize)> {
        let page = self.space.config.page;
        let chunk = self.spare.or_else(|| Chunk::new(self.space, 1, None, 0))?;
        self.spare = Some(chunk);
        chunk.map(self.space, page + align_up(request.size + FENCE, page), request.align())?;
        self.spare = chunk.next.take();
        self.warm(request.size);
        chunk.take().map(|slot| (slot, slot.bytes().start() + page))
    }

    #[inline(always)]
    fn warm(&mut self, bytes: usize) {
        self.warmed += bytes;
        if self.warmed > PURGE_EVERY {
            self.purge();
        }
    }

    /// Gives back the memory of chunks without a block, and returns whether there was any.
    #[cold]
    pub(super) fn purge(&mut self) -> bool {
        self.warmed = 0;
        let chunks = |list: &ChunkList| core::iter::successors(list.first, |chunk| chunk.next.get());
        self.classes.iter().flat_map(chunks).map(|chunk| chunk.purge(self.space.config.page)).sum::<usize>()
            > 0
    }

    /// Turns a live slot into a freed one.
    #[inline(always)]
    pub(super) fn vacate(&self, slot: &Slot, guarding: &mut Guarding) {
        debug_assert!(slot.header.kind().is_some());
        let bytes = slot.bytes();
        slot.header.mark_freed();
        match slot.chunk.get() {
            // SAFETY: its one block is freed, and `bytes` is empty from here on.
            Some(chunk) if chunk.class_index.is_none() => return unsafe { chunk.revoke(self.space) },
            Some(chunk) if chunk.is_guarded() && guarding.closes_left > 0 => {
                guarding.closes_left -= 1;
                // SAFETY: the block is freed.
                unsafe { guard::close(self.space, slot) };
            }
            _ => {}
        }
        if !slot.is_retired() && slot.bytes().len() > 0 {
            slot.paint_over(bytes);
        }
    }

    /// Takes back a freed slot.
    #[inline(always)]
    pub(super) fn put_back(&mut self, slot: &Slot) {
        let Some(chunk) = slot.chunk.get().filter(|_| !slot.is_retired()) else { return };
        let was_full = chunk.is_full();
        chunk.put_back(slot);
        match chunk.class_index.and_then(|index| self.classes.get_mut(index)) {
            Some(list) if was_full => list.insert(chunk),
            Some(_) => {}
            None => {
                // SAFETY: its one block is freed.
                unsafe { chunk.unmap(self.space) };
                chunk.next.set(self.spare.replace(chunk));
            }
        }
    }
}

impl ChunkList {
    #[inline(always)]
    fn insert(&mut self, chunk: &'static Chunk) {
        let lower = core::iter::successors(self.first, |other| other.next.get());
        chunk.next.set(match lower.take_while(|other| other.rank < chunk.rank).last() {
            Some(before) => before.next.replace(Some(chunk)),
            None => self.first.replace(chunk),
        });
    }
}
