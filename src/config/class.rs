//! Size classes: which slot serves which request, and how many slots a cache keeps.

use core::ops::RangeInclusive;

use crate::block::{C_ALIGN, Request};
use crate::options::Settings;
use crate::secret::Canary;
use crate::sys::arch::{LONGEST_SHORT, SHORTEST};

/// Offsets and sizes within a slot fit this many bits.
pub(crate) const SLOT_BITS: u32 = 21;

/// Exact for offsets below 2²³, with slots below 2²¹.
const RECIPROCAL_BITS: u32 = 44;

/// Up to this size a table gives the class, and `class_steps` applies.
const TABLED: usize = 32 << 10;
const COARSE_STEPS: usize = 4;

const BATCH_BYTES: usize = 16 << 10;
const LARGEST_BATCH: usize = 64;

/// Beyond this much memory in candidates, a class adds offsets instead.
const CHEAP_CANDIDATE_BYTES: usize = 24 << 10;

/// Over-aligned blocks have few offsets, so their entropy must come from candidates: at most this much.
const ALIGNED_CANDIDATE_BYTES: usize = 2 << 20;
const ALIGNED_SLOTS_FROM: usize = 64;

/// Classes for alignments above a page, which have all the candidates that they need.
const SPARSE_SLOTS: RangeInclusive<usize> = 24 << 10..=256 << 10;

/// The slots of empty blocks are addresses only, so a few sizes can serve all alignments.
const CLOSED_SLOTS: [usize; 4] = [64, 1 << 10, 16 << 10, 256 << 10];

/// Candidates that take more than this are shared by all cores.
const CORE_CANDIDATE_BYTES: usize = 256 << 10;

/// Blocks up to this size are spread over buckets. Each bucket has its own copy of their classes.
const BUCKETED: usize = 1024 + SKEW;

/// The table has room for this many classes in a doubling, over all buckets.
const MOST_STEPS: usize = 64;

/// While any of a slot is kept for offsets, a block of this size or more has this many.
const MANY_OFFSETS: (usize, usize) = (1000, 16);

/// Names a class. Zero and those from `END` on name none, so the address map can use them for other owners.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassId(pub(crate) u16);

impl ClassId {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const END: u16 = 496;
    pub(crate) const COUNT: usize = 512;

    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A slot's length, and the means to divide by it.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct SlotSize {
    reciprocal: u64,
    slot: u32,
}

impl SlotSize {
    #[inline(always)]
    pub(crate) const fn slot(self) -> usize {
        self.slot as usize
    }

    /// The number of whole slots in `bytes`, which is less than 2²³.
    #[inline(always)]
    pub(crate) const fn slots_in(self, bytes: usize) -> usize {
        ((bytes as u64 * self.reciprocal) >> RECIPROCAL_BITS) as usize
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(crate) struct Class {
    pub(crate) slot_size: SlotSize,
    /// The largest request that the class is chosen for.
    capacity: u32,
    pub(crate) candidates: u16,
    pub(crate) delay: u16,
    pub(crate) batch: u8,
    pub(crate) neighbours: u8,
    pub(crate) id: ClassId,
    /// Slots are short, so 32 bits describe one and straight-line code checks it.
    pub(crate) narrow: bool,
    /// It has no free canary, and the defences as they are by default, so that its code tests no switch.
    pub(crate) plain: bool,
    pub(crate) canary: bool,
    pub(crate) wipe: bool,
    pub(crate) free_canary: bool,
    /// A slot is scanned in full before it is reused.
    pub(crate) scan: bool,
    /// Its magazines are in one cache for all cores.
    pub(crate) shared: bool,
}

impl Class {
    /// The option `neighbours`, in a plain class.
    pub(crate) const PLAIN_NEIGHBOURS: usize = 2;

    fn new(id: ClassId, slot: usize, capacity: usize, candidates: usize, settings: &Settings) -> Self {
        let candidates = candidates.max(settings.candidates);
        let is_open = capacity != 0;
        let (canary, wipe) = (is_open && settings.canary, is_open && settings.wipe);
        let free_canary = wipe && slot >= settings.free_canary_from.min(settings.scan_limit);
        let narrow = is_open && slot <= LONGEST_SHORT;
        Self {
            slot_size: SlotSize {
                reciprocal: (1u64 << RECIPROCAL_BITS).div_ceil(slot as u64),
                slot: slot as u32,
            },
            capacity: capacity as u32,
            candidates: candidates as u16,
            delay: (settings.delay_bytes / slot).max(1).min(settings.delay) as u16,
            batch: (BATCH_BYTES / slot).clamp(1, LARGEST_BATCH) as u8,
            neighbours: if wipe { settings.neighbours as u8 } else { 0 },
            id,
            narrow,
            plain: !free_canary
                && canary
                && wipe
                && settings.neighbours == Self::PLAIN_NEIGHBOURS
                && settings.delay > 0,
            canary,
            wipe,
            free_canary,
            scan: slot < settings.scan_limit,
            shared: slot > settings.thread_cache_limit || slot * candidates > CORE_CANDIDATE_BYTES,
        }
    }

    #[inline(always)]
    pub(crate) const fn slot(&self) -> usize {
        self.slot_size.slot()
    }

    /// Whether it is for empty blocks, and so has slots that fault on any access.
    #[inline(always)]
    pub(crate) const fn is_closed(&self) -> bool {
        self.capacity == 0
    }

    /// The slots that a magazine holds at most: its candidates, its ring and two batches of spares.
    pub(crate) const fn most_cached(&self) -> u16 {
        self.candidates + self.delay + 2 * self.batch as u16
    }

    pub(crate) const fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// The least number of offsets that any slot has for a block of `size` bytes.
    #[inline(always)]
    pub(crate) fn offsets(&self, size: usize, align: usize) -> usize {
        (self.slot() + C_ALIGN).saturating_sub(size + Canary::LEN) >> align.trailing_zeros()
    }
}

/// All zero bytes are an empty table.
#[repr(C)]
pub(crate) struct Classes {
    /// Requests from one byte up to these sizes have a class that is plain and narrow, or plain.
    narrow_up_to: usize,
    plain_up_to: usize,
    /// Ordinary classes come first, from 1. Those for over-aligned blocks follow, and then those for empty ones.
    first_aligned: usize,
    first_sparse: usize,
    first_closed: usize,
    /// The copies of the first `bucketed` classes come last, for each bucket but the first.
    first_copy: usize,
    bucketed: usize,
    end: usize,
    by_size: [ClassId; TABLED / C_ALIGN + 1],
    table: [Class; ClassId::COUNT],
}

/// Capacities lie this far above round numbers, so that block and canary fill 16-byte units.
const SKEW: usize = C_ALIGN - Canary::LEN;

#[inline(always)]
const fn units(size: usize) -> usize {
    (size + (C_ALIGN - SKEW - 1)) / C_ALIGN
}

/// The point after `point` on a grid with `steps` points for each doubling.
fn next_on_grid(point: usize, steps: usize) -> usize {
    point + (1 << point.max(1).ilog2() >> steps.ilog2()).max(C_ALIGN)
}

impl Classes {
    pub(super) fn fill(&mut self, settings: &Settings) {
        self.end = 1;
        self.add_ordinary(settings);
        self.first_aligned = self.end;
        let largest = self.table[(self.end - 1) % ClassId::COUNT].slot();
        self.add_aligned(ALIGNED_SLOTS_FROM..=largest, COARSE_STEPS, ALIGNED_CANDIDATE_BYTES, settings);
        self.first_sparse = self.end;
        let (smallest, most) = SPARSE_SLOTS.into_inner();
        self.add_aligned(
            smallest..=most.min(2 * settings.large_above),
            COARSE_STEPS / 2,
            usize::MAX,
            settings,
        );
        self.first_closed = self.end;
        for slot in CLOSED_SLOTS.into_iter().filter(|_| settings.canary) {
            self.push(slot, 0, (1usize << settings.entropy).div_ceil(settings.min_offsets), settings);
        }
        self.first_copy = self.end;
        self.bucketed = self.by_size[units(BUCKETED)].index();
        for copy in 0..self.bucketed * (settings.buckets - 1) {
            let class = *self.get(ClassId((copy % self.bucketed + 1) as u16));
            self.push(class.slot(), class.capacity(), class.candidates.into(), settings);
        }
    }

    fn add_aligned(
        &mut self,
        slots: RangeInclusive<usize>,
        steps: usize,
        candidate_bytes: usize,
        settings: &Settings,
    ) {
        let wanted = (1usize << settings.entropy).div_ceil(settings.min_offsets);
        let mut slot = *slots.start();
        while slots.contains(&slot) {
            let capacity = (slot * (100 - settings.offset_reserve) / 100).min(settings.large_above);
            self.push(slot, capacity, wanted.min(candidate_bytes / slot), settings);
            slot = next_on_grid(slot, steps);
        }
    }

    fn add_ordinary(&mut self, settings: &Settings) {
        let (mut point, mut smallest) = (0, 0);
        let steps = settings.class_steps.min(MOST_STEPS / settings.buckets);
        while smallest <= settings.large_above {
            let capacity = (point + SKEW).min(settings.large_above);
            // Rounding slack counts toward the reserve, which is met at the middle of the class.
            let reserved = ((smallest + capacity) / 2 + Canary::LEN) * 100 / (100 - settings.offset_reserve);
            // An offset costs 16 bytes and a candidate a whole slot, so big slots get their entropy from offsets.
            let cheap_candidates = (CHEAP_CANDIDATE_BYTES / capacity).max(settings.candidates);
            let offsets = (1usize << settings.entropy).div_ceil(cheap_candidates).max(settings.min_offsets);
            let is_many = settings.offset_reserve > 0 && capacity >= MANY_OFFSETS.0;
            let offsets = if is_many { offsets.max(MANY_OFFSETS.1) } else { offsets };
            let least = (capacity + Canary::LEN).next_multiple_of(C_ALIGN) + (offsets - 1) * C_ALIGN;
            let slot = ((reserved + C_ALIGN / 2) / C_ALIGN * C_ALIGN).max(least).max(SHORTEST);
            if slot >> SLOT_BITS != 0 {
                break;
            }
            let offsets = (slot - capacity - Canary::LEN) / C_ALIGN + 1;
            let class = self.push(slot, capacity, (1usize << settings.entropy).div_ceil(offsets), settings);
            self.by_size
                .iter_mut()
                .take(units(capacity) + 1)
                .skip(units(smallest))
                .for_each(|id| *id = class.id);
            smallest = capacity + 1;
            if class.plain && capacity <= TABLED {
                self.plain_up_to = capacity;
                self.narrow_up_to = if class.narrow { capacity } else { self.narrow_up_to };
            }
            point = next_on_grid(point, if point < TABLED { steps } else { COARSE_STEPS });
        }
    }

    fn push(&mut self, slot: usize, capacity: usize, candidates: usize, settings: &Settings) -> Class {
        let id = ClassId(self.end as u16);
        debug_assert!(id.0 < ClassId::END);
        self.table[id.index()] = Class::new(id, slot, capacity, candidates, settings);
        self.end += 1;
        self.table[id.index()]
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: ClassId) -> &Class {
        &self.table[id.index()]
    }

    /// The index of a class's id, without a load.
    #[inline(always)]
    pub(crate) fn index_of(&self, class: &Class) -> usize {
        (core::ptr::from_ref(class) as usize).wrapping_sub(self.table.as_ptr() as usize) / size_of::<Class>()
            % ClassId::COUNT
    }

    #[inline(always)]
    pub(crate) fn all(&self) -> &[Class] {
        self.table.get(1..self.end).unwrap_or_default()
    }

    /// The copy of an ordinary class that serves the request's bucket.
    #[inline(always)]
    fn in_bucket(&self, id: ClassId, request: Request) -> ClassId {
        let copy = self.first_copy + request.bucket() * self.bucketed + id.index() - self.bucketed - 1;
        if request.bucket() == 0 || id.index() > self.bucketed { id } else { ClassId(copy as u16) }
    }

    /// The classes that differ from `class` only in their bucket.
    pub(crate) fn in_other_buckets(&self, class: &Class) -> impl Iterator<Item = &Class> + Clone + use<'_> {
        let (own, bucketed) = (class.id.index(), self.bucketed.max(1));
        let first = own.checked_sub(self.first_copy).map_or(own, |copy| copy % bucketed + 1);
        let copies = (self.first_copy + first - 1..self.end).step_by(bucketed);
        let others = core::iter::once(first).chain(copies).filter(move |&id| id != own && first <= bucketed);
        others.map(|id| self.get(ClassId(id as u16)))
    }

    /// Whether only over-aligned requests get this class.
    pub(crate) fn is_aligned(&self, class: &Class) -> bool {
        (self.first_aligned..self.first_closed).contains(&class.id.index())
    }

    /// The class for the commonest requests, which is plain and narrow.
    #[inline(always)]
    pub(crate) fn narrow_for(&self, request: Request) -> Option<&Class> {
        self.plain_for(request, self.narrow_up_to)
    }

    /// The class for the next commonest, which is plain and wide.
    #[inline(always)]
    pub(crate) fn wide_for(&self, request: Request) -> Option<&Class> {
        (request.size > self.narrow_up_to && !request.is_growing()).then_some(())?;
        self.plain_for(request, self.plain_up_to)
    }

    #[inline(always)]
    fn plain_for(&self, request: Request, up_to: usize) -> Option<&Class> {
        debug_assert!(up_to <= TABLED);
        (request.size.wrapping_sub(1) < up_to && !request.is_over_aligned()).then_some(())?;
        // SAFETY: the size is at most `TABLED`.
        Some(self.get(self.in_bucket(unsafe { *self.by_size.get_unchecked(units(request.size)) }, request)))
    }

    /// The class for any request, or nothing if it needs a large block.
    #[inline(always)]
    pub(crate) fn choose(&self, request: Request, settings: &Settings) -> Option<&Class> {
        let Request { size, .. } = request;
        if size > settings.large_above {
            return None;
        }
        let has_entropy = |class: &&Class| {
            let offsets = class.offsets(size, request.align());
            offsets >= settings.min_offsets
                && (offsets * usize::from(class.candidates)) >> settings.entropy != 0
        };
        if size == 0 && settings.canary {
            return self.table.get(self.first_closed..self.first_copy)?.iter().find(has_entropy);
        }
        if request.is_over_aligned() {
            let aligned = self.table.get(self.first_aligned..self.first_closed)?;
            let first = aligned
                .get(..self.first_sparse - self.first_aligned)?
                .partition_point(|class| class.capacity() < size);
            return aligned.get(first..)?.iter().find(has_entropy);
        }
        // A growing block leaves memory behind in every class that it passes, so it skips the fine ones.
        let size = if request.is_growing() && size > SKEW {
            let step = 1 << (size - SKEW).ilog2() >> COARSE_STEPS.ilog2();
            ((size - SKEW).next_multiple_of(step.max(1)) + SKEW).min(settings.large_above)
        } else {
            size
        };
        if let Some(&id) = self.by_size.get(units(size)) {
            return Some(self.get(self.in_bucket(id, request)));
        }
        let ordinary = self.table.get(1..self.first_aligned)?;
        ordinary.get(ordinary.partition_point(|class| class.capacity() < size))
    }
}
