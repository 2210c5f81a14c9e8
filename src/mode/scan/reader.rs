//! One thread's share of a search: from runs of pages to the words that the filter admits.

use core::ops::Range;

use super::{Filter, Quarry};
use crate::space::{GRANULE, Space};
use crate::sys::arch::registers::ProtectionKeys;
use crate::sys::arch::sift::ADDRESS_MASK;
use crate::sys::os::futex::is_readable;
use crate::sys::os::world;
use crate::sys::pages::{Pages, align_down};

const WORD: usize = size_of::<usize>();

/// The words that are sifted at once. They lie on a stack that may be a signal's.
const STEP: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) space: &'static Space,
    pub(super) filter: &'a Filter,
    pub(super) quarry: &'a dyn Quarry,
    pub(super) keys: Option<ProtectionKeys>,
    /// The start and the end of the scanner's own notes, which are full of addresses.
    pub(super) notes: (usize, usize),
}

/// Room for a copy of the smallest page.
pub(super) type PageCopy = [usize; 4096 / WORD];

pub(super) struct Reader<'a> {
    target: Target<'a>,
    hits: [usize; STEP],
    bytes_read: usize,
}

impl<'a> Target<'a> {
    /// Gives `work` a reader that no protection key holds up, and returns the bytes that it has read.
    pub(super) fn with_reader(self, work: &mut dyn FnMut(&mut Reader<'a>)) -> usize {
        let mut reader = Reader { target: self, hits: [0; STEP], bytes_read: 0 };
        match self.keys {
            Some(keys) => keys.all_open(&mut || work(&mut reader)),
            None => work(&mut reader),
        }
        // The next search would find them on the stack.
        reader.hits = [0; STEP];
        core::hint::black_box(&reader).bytes_read
    }

    /// Gives the parts of `pages` that are worth reading.
    pub(super) fn parts(self, pages: Pages, read: &mut dyn FnMut(Range<usize>)) {
        for piece in split(pages.start..pages.end, GRANULE) {
            self.quarry.parts_to_read(Pages { start: piece.start, end: piece.end }, &mut |words| {
                let (start, end) = self.notes;
                if words.end <= start || end <= words.start {
                    return read(words);
                }
                [words.start..start, end..words.end]
                    .into_iter()
                    .filter(|rest| !rest.is_empty())
                    .for_each(&mut *read);
            });
        }
    }
}

/// Consecutive parts that end at multiples of `unit`, a power of two.
pub(super) fn split(mut rest: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let piece = rest.start..rest.end.min(align_down(rest.start, unit) + unit);
        rest.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

impl Reader<'_> {
    /// # Safety
    /// The words are readable, and stay so.
    #[inline(never)]
    pub(super) unsafe fn read(&mut self, words: Range<usize>) {
        debug_assert!((words.start | words.end).is_multiple_of(WORD));
        let Target { space, filter, quarry, .. } = self.target;
        let (cpu, bounds, mut at) = (space.config.cpu, filter.bounds(), words.start);
        self.bytes_read += words.len();
        while at < words.end {
            let hits = &mut self.hits[..((words.end - at) / WORD).min(STEP)];
            // SAFETY: passed on to the caller.
            let count = unsafe { cpu.sift(at, bounds, hits) };
            filter.admit(hits.get(..count).unwrap_or_default(), |word| quarry.found(word & ADDRESS_MASK));
            at += STEP * WORD;
        }
    }

    /// Passes over the pages that fault.
    ///
    /// # Safety
    /// No other thread takes access away meanwhile.
    pub(super) unsafe fn read_where_possible(&mut self, words: Range<usize>) {
        for piece in split(words, self.target.space.config.page).filter(|piece| is_readable(piece.start)) {
            // SAFETY: the kernel has just read the page, and the caller vouches that it stays.
            unsafe { self.read(piece) };
        }
    }

    /// The same while other threads run. Returns whether every page could be read.
    pub(super) fn read_copies(&mut self, words: Range<usize>, room: &mut PageCopy) -> bool {
        let mut is_whole = true;
        for piece in split(words, size_of::<PageCopy>()) {
            let copy = &mut room[..(piece.len() / WORD).min(size_of::<PageCopy>() / WORD)];
            match world::copy_from(piece.start, copy) {
                // SAFETY: the words are this function's own.
                Some(true) => unsafe { self.read(copy.as_ptr() as usize..copy.as_ptr_range().end as usize) },
                // SAFETY: the system has no better way. A thread that could not be stopped would have to unmap
                // this very page within a microsecond.
                None if is_readable(piece.start) => unsafe { self.read(piece) },
                _ => is_whole = false,
            }
        }
        is_whole
    }
}
