//! A set of slot indices that yields its lowest first.

use core::cell::Cell;
use core::ops::Range;

use crate::sys::arch::load::load_word;

const BITS: usize = u64::BITS as usize;

pub(super) struct Bitmap {
    words: &'static [Cell<u64>],
    count: Cell<usize>,
    /// All words before this one are empty.
    first: Cell<usize>,
}

impl Bitmap {
    pub(super) const fn bytes_for(slots: usize) -> usize {
        slots.div_ceil(BITS) * size_of::<u64>()
    }

    /// # Safety
    /// [`Self::bytes_for`] zero bytes at `address` are aligned, and this value's for good.
    pub(super) unsafe fn at(address: usize, slots: usize) -> Self {
        // SAFETY: passed on to the caller.
        let words = unsafe { core::slice::from_raw_parts(address as *const Cell<u64>, slots.div_ceil(BITS)) };
        Self { words, count: Cell::new(0), first: Cell::new(0) }
    }

    pub(super) fn count(&self) -> usize {
        self.count.get()
    }

    pub(super) fn contains(&self, index: usize) -> bool {
        self.words.get(index / BITS).is_some_and(|word| word.get() >> (index % BITS) & 1 != 0)
    }

    /// The members among 64 indices, for a thread that lacks the lock. Another may be changing them.
    #[inline]
    pub(super) fn glance(&self, group: usize) -> u64 {
        // SAFETY: the word is metadata, which lives for good.
        self.words.get(group).map_or(0, |word| unsafe { load_word(word.as_ptr() as usize) } as u64)
    }

    /// The same for the count.
    pub(super) fn glance_at_count(&self) -> usize {
        // SAFETY: the cell is borrowed for the call.
        unsafe { load_word(self.count.as_ptr() as usize) }
    }

    /// Adds indices that are not in the set, and returns how many.
    #[inline]
    pub(super) fn insert_all(&self, indices: impl IntoIterator<Item = usize>) -> usize {
        let (words, mut first, mut added) = (self.words, self.first.get(), 0);
        for index in indices {
            if let Some(word) = words.get(index / BITS) {
                debug_assert!(word.get() >> (index % BITS) & 1 == 0);
                word.set(word.get() | 1 << (index % BITS));
                first = first.min(index / BITS);
                added += 1;
            }
        }
        self.first.set(first);
        self.count.set(self.count() + added);
        added
    }

    pub(super) fn remove(&self, index: usize) {
        if let Some(word) = self.words.get(index / BITS).filter(|_| self.contains(index)) {
            word.set(word.get() & !(1 << (index % BITS)));
            self.count.set(self.count() - 1);
        }
    }

    /// Moves the members within `range` to a set of the same size, which has none of them.
    pub(super) fn move_to(&self, other: &Self, range: Range<usize>) {
        let below =
            |end: usize, index: usize| !u64::MAX.unbounded_shl(end.saturating_sub(index * BITS) as u32);
        let pairs = self.words.iter().zip(other.words).enumerate();
        for (index, (from, to)) in pairs.take(range.end.div_ceil(BITS)).skip(range.start / BITS) {
            let bits = from.get() & below(range.end, index) & !below(range.start, index);
            from.set(from.get() ^ bits);
            to.set(to.get() | bits);
            self.count.set(self.count() - bits.count_ones() as usize);
            other.count.set(other.count() + bits.count_ones() as usize);
        }
        other.first.set(other.first.get().min(range.start / BITS));
    }

    /// Makes the set `0..slots`.
    pub(super) fn fill(&self, slots: usize) {
        for (index, word) in self.words.iter().enumerate() {
            word.set(u64::MAX.unbounded_shr(((index + 1) * BITS).saturating_sub(slots) as u32));
        }
        self.count.set(slots);
        self.first.set(0);
    }

    /// Removes the lowest `most` indices, or all, and passes each to `take`. Returns the range that they span.
    #[inline]
    pub(super) fn take_lowest(&self, most: usize, mut take: impl FnMut(usize)) -> Range<usize> {
        let mut left = most.min(self.count());
        let lowest = self.find(self.first.get() * BITS, true).unwrap_or(0);
        let mut highest = lowest;
        self.count.set(self.count() - left);
        for (index, word) in self.words.iter().enumerate().skip(lowest / BITS) {
            let mut bits = word.get();
            while bits != 0 && left != 0 {
                highest = index * BITS + bits.trailing_zeros() as usize;
                take(highest);
                bits &= bits - 1;
                left -= 1;
            }
            word.set(bits);
            if left == 0 {
                self.first.set(index);
                break;
            }
        }
        lowest..highest + 1
    }

    /// The lowest index from `from` on that is in the set, or that is not.
    fn find(&self, from: usize, member: bool) -> Option<usize> {
        self.words.iter().enumerate().skip(from / BITS).find_map(|(index, word)| {
            let bits = if member { word.get() } else { !word.get() };
            let bits = bits & u64::MAX << from.saturating_sub(index * BITS);
            (bits != 0).then(|| index * BITS + bits.trailing_zeros() as usize)
        })
    }

    /// The first run of consecutive members from `from` on.
    pub(super) fn next_run(&self, from: usize) -> Option<Range<usize>> {
        let start = self.find(from, true)?;
        Some(start..self.find(start, false).unwrap_or(self.words.len() * BITS))
    }

    pub(super) fn next_member(&self, from: usize) -> Option<usize> {
        self.find(from, true)
    }
}
