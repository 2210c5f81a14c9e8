//! One thread's map from a context and a class to a pool: open addressing, at most half full.

use super::context::Context;
use super::full::FullPool;
use super::small::SmallPool;
use crate::config::ClassId;
use crate::space::Space;
use crate::sys::pages::Pages;

const FIRST_BITS: u32 = 6;

/// The low bits of an entry's `pool` hold the class, and then this flag.
const FULL: usize = 1 << 8;
const ADDRESS_SHIFT: u32 = 16;

pub(super) enum Stage {
    /// One block so far, which needs no record.
    Begun,
    Small(&'static mut SmallPool),
    Full(&'static FullPool),
}

/// Zero bytes are a vacant entry, since no class has that number.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(super) struct Entry {
    context: Context,
    pool: usize,
}

impl Entry {
    #[inline(always)]
    pub(super) fn class(self) -> ClassId {
        ClassId(self.pool as u8)
    }

    /// # Safety
    /// The entry is not vacant, and no earlier result for it is still in use.
    #[inline(always)]
    pub(super) unsafe fn stage(self) -> Stage {
        // SAFETY: `advance` stored the address of a pool of the flagged kind, which lives for good.
        unsafe {
            match self.pool >> ADDRESS_SHIFT {
                address if self.pool & FULL != 0 => Stage::Full(&*(address as *const FullPool)),
                0 => Stage::Begun,
                address => Stage::Small(&mut *(address as *mut SmallPool)),
            }
        }
    }

    pub(super) fn advance(&mut self, stage: Stage) {
        let (address, flag) = match stage {
            Stage::Begun => (0, 0),
            Stage::Small(pool) => (core::ptr::from_mut(pool) as usize, 0),
            Stage::Full(pool) => (core::ptr::from_ref(pool) as usize, FULL),
        };
        self.pool = address << ADDRESS_SHIFT | flag | self.class().index();
    }
}

pub(super) struct Table {
    entries: &'static mut [Entry],
    /// Odd and secret, so that a program's input cannot choose tokens that pile up.
    multiplier: u64,
    shift: u32,
    len: usize,
}

impl Table {
    pub(super) fn new(space: &Space) -> Option<Self> {
        let mut random = space.random();
        Self::with_bits(space, FIRST_BITS, (random.below(1 << 32) << 32 | random.below(1 << 32) | 1) as u64)
    }

    fn with_bits(space: &Space, bits: u32, multiplier: u64) -> Option<Self> {
        let place = space.metadata_bytes(size_of::<Entry>() << bits)? as *mut Entry;
        // SAFETY: the bytes are fresh, aligned, zero and never freed.
        let entries = unsafe { core::slice::from_raw_parts_mut(place, 1 << bits) };
        Some(Self { entries, multiplier, shift: u64::BITS - bits, len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The index of the key's entry, or else of the vacant one where it belongs.
    #[inline(always)]
    fn probe(&self, context: Context, class: ClassId) -> Result<usize, usize> {
        // Multiplying alone leaves runs of tokens in clusters, under some multipliers.
        let mixed = (context.0 ^ u64::from(class.0) << 24).wrapping_mul(self.multiplier);
        let mut index = ((mixed ^ mixed >> 32).wrapping_mul(self.multiplier) >> self.shift) as usize;
        loop {
            // SAFETY: the shift and the mask keep the index in range.
            let entry = unsafe { self.entries.get_unchecked(index) };
            if entry.context == context && entry.class() == class {
                return Ok(index);
            } else if entry.pool == 0 {
                return Err(index);
            }
            index = (index + 1) & (self.entries.len() - 1);
        }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, context: Context, class: ClassId) -> Option<&mut Entry> {
        let index = self.probe(context, class).ok()?;
        // SAFETY: `probe` stays in range.
        Some(unsafe { self.entries.get_unchecked_mut(index) })
    }

    /// Adds a key that is not there, unless memory has run out.
    pub(super) fn begin(&mut self, space: &Space, context: Context, class: ClassId) -> Option<()> {
        if 2 * self.len >= self.entries.len() {
            self.grow(space)?;
        }
        self.insert(Entry { context, pool: class.index() })
    }

    fn insert(&mut self, entry: Entry) -> Option<()> {
        *self.entries.get_mut(self.probe(entry.context, entry.class()).err()?)? = entry;
        self.len += 1;
        Some(())
    }

    fn grow(&mut self, space: &Space) -> Option<()> {
        let bigger = Self::with_bits(space, u64::BITS - self.shift + 1, self.multiplier)?;
        let old = core::mem::replace(self, bigger).entries;
        old.iter().filter(|entry| entry.pool != 0).try_for_each(|&entry| self.insert(entry))?;
        let old = old.as_ptr_range();
        let pages = Pages::within(old.start as usize, old.end as usize, space.config.page);
        // SAFETY: the pages lie in the old array, which nothing uses again.
        let _ = (!pages.is_empty()).then(|| unsafe { pages.purge() });
        Some(())
    }

    /// Those entries that are in use among the `count` places from `first` on, in a ring.
    pub(super) fn some(&self, first: usize, count: usize) -> impl Iterator<Item = Entry> {
        let at =
            move |step: usize| self.entries.get(first.wrapping_add(step) & (self.entries.len() - 1)).copied();
        (0..count).filter_map(at).filter(|entry| entry.pool != 0)
    }
}
