//! One thread's map from a context and a class to a bin: open addressing, at most half full.

use super::full::FullBin;
use super::small::SmallBin;
use crate::block::Context;
use crate::config::ClassId;
use crate::space::Space;
use crate::sys::pages::Pages;

const FIRST_BITS: u32 = 6;

/// The low bits of a row's `bin` hold the class, and then this flag.
const FULL: usize = ClassId::COUNT;
const ADDRESS_SHIFT: u32 = 16;

pub(super) enum Stage {
    /// One block so far, which needs no bin of its own.
    Begun,
    Small(&'static mut SmallBin),
    Full(&'static FullBin),
}

/// Zero bytes are a vacant row, since no class has that number.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(super) struct Row {
    context: Context,
    bin: usize,
}

impl Row {
    #[inline(always)]
    pub(super) fn class(self) -> ClassId {
        ClassId((self.bin % ClassId::COUNT) as u16)
    }

    /// # Safety
    /// The row is not vacant, and no earlier result for it is still in use.
    #[inline(always)]
    pub(super) unsafe fn stage(self) -> Stage {
        // SAFETY: `advance` stored the address of a bin of the flagged kind, which lives for good.
        unsafe {
            match self.bin >> ADDRESS_SHIFT {
                address if self.bin & FULL != 0 => Stage::Full(&*(address as *const FullBin)),
                0 => Stage::Begun,
                address => Stage::Small(&mut *(address as *mut SmallBin)),
            }
        }
    }

    pub(super) fn advance(&mut self, stage: Stage) {
        let (address, flag) = match stage {
            Stage::Begun => (0, 0),
            Stage::Small(bin) => (core::ptr::from_mut(bin) as usize, 0),
            Stage::Full(bin) => (core::ptr::from_ref(bin) as usize, FULL),
        };
        self.bin = address << ADDRESS_SHIFT | flag | self.class().index();
    }
}

pub(super) struct Table {
    rows: &'static mut [Row],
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
        let place = space.metadata_bytes(size_of::<Row>() << bits)? as *mut Row;
        // SAFETY: the bytes are fresh, aligned, zero and never freed.
        let rows = unsafe { core::slice::from_raw_parts_mut(place, 1 << bits) };
        Some(Self { rows, multiplier, shift: u64::BITS - bits, len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The index of the key's row, or else of the vacant one where it belongs.
    #[inline(always)]
    fn probe(&self, context: Context, class: ClassId) -> Result<usize, usize> {
        // Multiplying alone leaves runs of tokens in clusters, under some multipliers.
        let mixed = (context.0 ^ u64::from(class.0) << 24).wrapping_mul(self.multiplier);
        let mut index = ((mixed ^ mixed >> 32).wrapping_mul(self.multiplier) >> self.shift) as usize;
        loop {
            // SAFETY: the shift and the mask keep the index in range.
            let row = unsafe { self.rows.get_unchecked(index) };
            if row.context == context && row.class() == class {
                return Ok(index);
            } else if row.bin == 0 {
                return Err(index);
            }
            index = (index + 1) & (self.rows.len() - 1);
        }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, context: Context, class: ClassId) -> Option<&mut Row> {
        let index = self.probe(context, class).ok()?;
        // SAFETY: `probe` stays in range.
        Some(unsafe { self.rows.get_unchecked_mut(index) })
    }

    /// Adds a key that is not there, unless memory has run out.
    pub(super) fn begin(&mut self, space: &Space, context: Context, class: ClassId) -> Option<()> {
        if 2 * self.len >= self.rows.len() {
            self.grow(space)?;
        }
        self.insert(Row { context, bin: class.index() })
    }

    fn insert(&mut self, row: Row) -> Option<()> {
        *self.rows.get_mut(self.probe(row.context, row.class()).err()?)? = row;
        self.len += 1;
        Some(())
    }

    fn grow(&mut self, space: &Space) -> Option<()> {
        let bigger = Self::with_bits(space, u64::BITS - self.shift + 1, self.multiplier)?;
        let old = core::mem::replace(self, bigger).rows;
        old.iter().filter(|row| row.bin != 0).try_for_each(|&row| self.insert(row))?;
        let old = old.as_ptr_range();
        let pages = Pages::within(old.start as usize, old.end as usize, space.config.page);
        // SAFETY: the pages lie in the old array, which nothing uses again.
        (!pages.is_empty()).then(|| unsafe { pages.purge() });
        Some(())
    }

    /// Those rows that are in use among the `count` places from `first` on, in a ring.
    pub(super) fn some(&self, first: usize, count: usize) -> impl Iterator<Item = Row> {
        let at = move |step: usize| self.rows.get(first.wrapping_add(step) & (self.rows.len() - 1)).copied();
        (0..count).filter_map(at).filter(|row| row.bin != 0)
    }
}
