//! Heap memory that the allocator may read and write.

use super::load::{load_byte, load_word};

/// A range of mapped bytes. The program may scribble on them, so no reference ever points there.
///
/// Every method stays inside the range, whatever its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    start: usize,
    len: usize,
}

impl Region {
    /// # Safety
    /// The bytes stay mapped while the value is used, and writing to them harms nothing.
    #[inline(always)]
    pub(crate) const unsafe fn new(start: usize, len: usize) -> Self {
        debug_assert!(start.checked_add(len).is_some());
        Self { start, len }
    }

    #[inline(always)]
    pub(crate) const fn start(self) -> usize {
        self.start
    }

    #[inline(always)]
    pub(crate) const fn len(self) -> usize {
        self.len
    }

    /// The bytes before offset `end`.
    #[inline(always)]
    pub(crate) fn before(self, end: usize) -> Self {
        Self { start: self.start, len: end.min(self.len) }
    }

    /// The bytes from offset `start` on.
    #[inline(always)]
    pub(crate) fn from(self, start: usize) -> Self {
        let start = start.min(self.len);
        Self { start: self.start + start, len: self.len - start }
    }

    /// Consecutive parts that end at multiples of `unit`, a power of two.
    #[inline(always)]
    pub(crate) fn pieces(mut self, unit: usize) -> impl Iterator<Item = Self> {
        debug_assert!(unit.is_power_of_two());
        core::iter::from_fn(move || {
            let piece = self.before(unit - (self.start & (unit - 1)));
            self = self.from(piece.len);
            (piece.len != 0).then_some(piece)
        })
    }

    /// The address of the first byte that differs from `expected`, as far as both reach. It is slow.
    pub(crate) fn first_unlike(self, expected: impl IntoIterator<Item = u8>) -> Option<usize> {
        let mut pairs = (self.start..self.start + self.len).zip(expected);
        // SAFETY: the address is inside the region.
        pairs.find(|&(at, byte)| unsafe { load_byte(at) } != byte).map(|(at, _)| at)
    }

    /// The address of the first byte that is not zero. Another thread may be writing meanwhile.
    pub(crate) fn first_nonzero(self) -> Option<usize> {
        const WORD: usize = size_of::<usize>();
        // SAFETY: the word is inside the region.
        let is_zero = |index: &usize| unsafe { load_word(self.start + index * WORD) } == 0;
        self.from((0..self.len / WORD).take_while(is_zero).count() * WORD).first_unlike(core::iter::repeat(0))
    }
}
