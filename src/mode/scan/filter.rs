//! A set of addresses that answers in two loads and without a branch. It may admit more than it was given.
//!
//! A directory leads from a granule's number, modulo its length, to a tile with a bit for each 16 bytes.
//! Granules that meet there share a tile.

use core::ops::Range;

use crate::space::{GRANULE, Space};
use crate::sys::arch::sift::Bounds;

const UNIT: usize = 16;
const BITS: usize = u64::BITS as usize;

const TILE_WORDS: usize = GRANULE / UNIT / BITS;
type Tile = [u64; TILE_WORDS];

const EMPTY: u32 = 0;
const FULL: u32 = 1;

/// With this many places for each granule, few share one.
const SPARSENESS: usize = 8;
const PLACES: Range<usize> = 1 << 12..1 << 20;
const FEWEST_TILES: usize = 128;

pub(crate) struct Filter {
    space: &'static Space,
    /// Each entry is an index into `tiles`. The part in use is a power of two long.
    directory: &'static mut [u32],
    places: usize,
    tiles: &'static mut [Tile],
    used_tiles: usize,
    /// Both ends lie outside the set, since a search will find them on the stack.
    hull: Range<usize>,
}

/// # Safety
/// All zero bytes are a valid `T`.
unsafe fn zeroed<T>(space: &Space, len: usize) -> Option<&'static mut [T]> {
    let start = space.metadata_bytes(len * size_of::<T>())?;
    // SAFETY: the bytes are fresh, aligned and never freed, and the caller vouches for zeroes.
    Some(unsafe { core::slice::from_raw_parts_mut(start as *mut T, len) })
}

impl Filter {
    pub(super) fn new(space: &'static Space) -> Option<Self> {
        // SAFETY: both hold integers.
        let (directory, tiles) = unsafe { (zeroed(space, PLACES.start)?, zeroed(space, FEWEST_TILES)?) };
        Some(Self { space, directory, places: PLACES.start, tiles, used_tiles: 0, hull: 0..0 })
    }

    /// Empties the set, and makes room for so many granules that it will hold in part, and so many whole ones.
    /// Without that room it only admits more.
    pub(crate) fn reset(&mut self, partial: usize, whole: usize) {
        let places = (SPARSENESS * (partial + whole)).clamp(PLACES.start, PLACES.end).next_power_of_two();
        // SAFETY: both hold integers.
        unsafe {
            if places > self.directory.len()
                && let Some(directory) = zeroed(self.space, places)
            {
                self.directory = directory;
            }
            if partial + 2 > self.tiles.len()
                && let Some(tiles) = zeroed(self.space, (partial + 2).next_power_of_two())
            {
                self.tiles = tiles;
            }
        }
        self.places = places.min(self.directory.len());
        for place in self.directory.iter_mut().take(self.places).filter(|place| **place != EMPTY) {
            *place = EMPTY;
        }
        (self.used_tiles, self.hull) = (FULL as usize + 1, 0..0);
        if let Some(full) = self.tiles.get_mut(FULL as usize) {
            *full = [u64::MAX; TILE_WORDS];
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, addresses: Range<usize>) {
        debug_assert!(!addresses.is_empty() && self.used_tiles > FULL as usize);
        let before = addresses.start - 1;
        let start = if self.hull.is_empty() { before } else { self.hull.start.min(before) };
        self.hull = start..self.hull.end.max(addresses.end);
        let mut at = addresses.start;
        while at < addresses.end {
            let (granule, offset) = (at / GRANULE, at % GRANULE);
            let len = (GRANULE - offset).min(addresses.end - at);
            self.add_units(granule, offset / UNIT..(offset + len).div_ceil(UNIT));
            at += len;
        }
    }

    #[inline]
    fn add_units(&mut self, granule: usize, units: Range<usize>) {
        let Some(place) = self.directory.get_mut(granule & (self.places - 1)) else { return };
        if units.len() == GRANULE / UNIT {
            *place = FULL;
        } else if *place == EMPTY {
            let fresh = self.tiles.get_mut(self.used_tiles).map(|tile| *tile = [0; TILE_WORDS]);
            *place = fresh.map_or(FULL, |()| self.used_tiles as u32);
            self.used_tiles += 1;
        }
        let Some(tile) = self.tiles.get_mut(*place as usize).filter(|_| *place != FULL) else { return };
        let mut at = units.start;
        while at < units.end {
            let len = (BITS - at % BITS).min(units.end - at);
            tile[at / BITS % TILE_WORDS] |= u64::MAX >> (BITS - len) << (at % BITS);
            at += len;
        }
    }

    pub(super) fn bounds(&self) -> Bounds {
        Bounds { start: self.hull.start, len: self.hull.len() }
    }

    /// Calls `found` with each word that is admitted. Bits above an address are ignored.
    #[inline(always)]
    pub(super) fn admit(&self, words: &[usize], mut found: impl FnMut(usize)) {
        let (directory, mask, tiles) = (&*self.directory, self.places - 1, &*self.tiles);
        debug_assert!(self.places <= directory.len());
        let lowest_bit_admits = |word: usize| {
            // SAFETY: the mask keeps the index in the directory, whose part in use names only tiles that exist.
            let tile =
                unsafe { tiles.get_unchecked(*directory.get_unchecked((word / GRANULE) & mask) as usize) };
            tile[word % GRANULE / UNIT / BITS] >> (word / UNIT % BITS)
        };
        let mut one_by_one = |words: &[usize]| {
            words.iter().filter(|&&word| lowest_bit_admits(word) & 1 != 0).for_each(|&word| found(word));
        };
        // Few words are admitted, so one branch serves several.
        let (batches, rest) = words.as_chunks::<8>();
        for batch in batches {
            if batch.iter().fold(0, |any, &word| any | lowest_bit_admits(word)) & 1 != 0 {
                one_by_one(batch);
            }
        }
        one_by_one(rest);
    }
}
