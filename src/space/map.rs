//! From any address to its owner, in two loads and without a lock.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::config::ClassId;
use crate::sys::pages::{Pages, align_down};

/// The unit of ownership: the largest page size.
pub(crate) const GRANULE: usize = 1 << 16;

const CLASS_BITS: u32 = ClassId::COUNT.ilog2();

const FANOUT: usize = 1 << 16;
const LEAF_SPAN: usize = GRANULE * FANOUT;

pub(super) type Leaf = [AtomicU64; FANOUT];
pub(super) type Root = [AtomicPtr<Leaf>; FANOUT];

/// Who answers for an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Nobody,
    /// It stands in the map as the number of a size class.
    Slab,
    /// Heap addresses that no home has, such as a guard between sub-bags. Only the fault handler tells it from foreign memory.
    Guard,
    Large,
    /// A home beside the core, by a small number that is its own.
    Other(u8),
}

const GUARD: u16 = ClassId::END;
const LARGE: u16 = GUARD + 1;
const OTHERS: u16 = LARGE + 1;

/// From the low bits up: an owner or a size class, how far into its range the granule lies, and the
/// address of the owner's metadata.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry(u64);

impl Entry {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const GUARD: Self = Self(GUARD as u64);

    /// # Safety
    /// `metadata` is the address of the kind of record that this owner keeps, which lives for good.
    pub(crate) const unsafe fn new(owner: Owner, metadata: usize) -> Self {
        let number = match owner {
            Owner::Nobody | Owner::Slab => 0,
            Owner::Guard => GUARD,
            Owner::Large => LARGE,
            Owner::Other(index) => OTHERS + index as u16,
        };
        debug_assert!(!matches!(owner, Owner::Slab) && (number as usize) < ClassId::COUNT);
        Self((metadata as u64) << 16 | number as u64)
    }

    /// # Safety
    /// `metadata` is the address of a sub-bag of this class, which lives for good.
    pub(crate) const unsafe fn of_class(class: ClassId, metadata: usize) -> Self {
        debug_assert!(class.0 != 0 && class.0 < ClassId::END);
        Self((metadata as u64) << 16 | class.0 as u64)
    }

    #[inline(always)]
    pub(crate) const fn owner(self) -> Owner {
        match self.class().0 {
            0 => Owner::Nobody,
            1..GUARD => Owner::Slab,
            GUARD => Owner::Guard,
            LARGE => Owner::Large,
            other => Owner::Other((other - OTHERS) as u8),
        }
    }

    /// The size class of a sub-bag. For any other owner it names a row of zeroes in the class table.
    #[inline(always)]
    pub(crate) const fn class(self) -> ClassId {
        ClassId((self.0 % ClassId::COUNT as u64) as u16)
    }

    #[inline(always)]
    pub(crate) const fn metadata(self) -> usize {
        (self.0 >> 16) as usize
    }

    /// Where the range of `address` starts, if it has at most 128 granules.
    #[inline(always)]
    pub(crate) const fn range_start(self, address: usize) -> usize {
        align_down(address, GRANULE) - (self.0 as u16 >> CLASS_BITS) as usize * GRANULE
    }

    /// How far `address` lies from [`Self::range_start`].
    #[cfg(not(ravelin_without = "malloc"))]
    #[inline(always)]
    pub(crate) const fn offset_in_range(self, address: usize) -> usize {
        (address % GRANULE) | ((self.0 as u16 >> CLASS_BITS) as usize * GRANULE)
    }
}

/// A sparse radix tree over 48 bits of address.
#[derive(Clone, Copy)]
pub(crate) struct Map(pub(super) &'static Root);

impl Map {
    #[inline(always)]
    fn leaf(self, address: usize) -> Option<&'static Leaf> {
        // SAFETY: a leaf is null or lives for good.
        unsafe { self.0.get(address / LEAF_SPAN)?.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn entry(self, address: usize) -> Entry {
        self.leaf(address).map_or(Entry::NONE, |leaf| Entry(leaf[address / GRANULE % FANOUT].load(Acquire)))
    }

    /// Makes the leaves that `pages` need.
    pub(super) fn cover(self, pages: Pages, new_leaf: impl Fn() -> Option<&'static Leaf>) -> Option<()> {
        for place in self.0.get(pages.start / LEAF_SPAN..pages.end.div_ceil(LEAF_SPAN))? {
            if place.load(Acquire).is_null() {
                // The loser of a race wastes addresses, but no memory.
                let leaf = core::ptr::from_ref(new_leaf()?).cast_mut();
                let _ = place.compare_exchange(core::ptr::null_mut(), leaf, AcqRel, Acquire);
            }
        }
        Some(())
    }

    /// Gives whole granules, which came from this map's `Space`, to the owner in `entry`.
    #[inline(never)]
    pub(crate) fn assign(self, pages: Pages, entry: Entry) {
        let (mut at, mut index) = (pages.start, 0_u16);
        let step = if entry == Entry::NONE { 0 } else { 1 << CLASS_BITS };
        while at < pages.end {
            let end = pages.end.min(align_down(at, LEAF_SPAN) + LEAF_SPAN);
            let places = self.leaf(at).map_or(&[][..], |leaf| &leaf[at / GRANULE % FANOUT..]);
            let (batches, rest) =
                places.get(..(end - at).div_ceil(GRANULE)).unwrap_or_default().as_chunks::<8>();
            let mut assign = |place: &AtomicU64| {
                place.store(entry.0 | u64::from(index), Release);
                index = index.wrapping_add(step);
            };
            // The compiler does not unroll a loop of atomic stores, and a GiB takes 16,384.
            batches.iter().for_each(|batch| batch.iter().for_each(&mut assign));
            rest.iter().for_each(assign);
            at = end;
        }
    }
}
