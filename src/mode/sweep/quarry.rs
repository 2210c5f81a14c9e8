//! What the scanner needs to know of the heap: which of its bytes are the program's, and what a pointer holds back.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::slots::Slots;
use crate::home::large::Large;
use crate::mode::scan::Quarry;
use crate::space::{Owner, Space};
use crate::sys::pages::Pages;

pub(super) struct HeapQuarry<'a> {
    space: &'static Space,
    slots: &'a Slots,
    large: &'static Large,
    /// No metadata lay outside these when the search was prepared. Newer chunks are read, which does no harm.
    metadata: Range<usize>,
    read_in_slots: AtomicUsize,
}

impl<'a> HeapQuarry<'a> {
    /// # Safety
    /// No sub-bag loses its addresses while the value lives.
    pub(super) unsafe fn new(space: &'static Space, slots: &'a Slots, large: &'static Large) -> Self {
        let hull = |hull: Range<usize>, chunk: Pages| hull.start.min(chunk.start)..hull.end.max(chunk.end);
        let metadata = space.metadata().fold(Range { start: usize::MAX, end: 0 }, hull);
        Self { space, slots, large, metadata, read_in_slots: AtomicUsize::new(0) }
    }

    pub(super) fn read_in_slots(&self) -> usize {
        self.read_in_slots.load(Relaxed)
    }

    /// It holds the addresses of free slots. Its chunks have whole granules to themselves, with their guards.
    fn is_metadata(&self, address: usize) -> bool {
        self.metadata.contains(&address)
            && self.space.metadata().any(|chunk| (chunk.start..chunk.end).contains(&address))
    }
}

impl Quarry for HeapQuarry<'_> {
    fn found(&self, address: usize) {
        self.slots.found(address);
        Large::note_found(self.space, address);
    }

    fn parts_to_read(&self, pages: Pages, read: &mut dyn FnMut(Range<usize>)) {
        match self.space.map.entry(pages.start).owner() {
            Owner::Slab => {
                let mut bytes = 0;
                let mut count_and_read = |words: Range<usize>| {
                    bytes += words.len();
                    read(words);
                };
                // SAFETY: see `new`.
                unsafe { self.slots.parts_to_read(pages, &mut count_and_read) };
                self.read_in_slots.fetch_add(bytes, Relaxed);
            }
            Owner::Large => match Large::contents_in(self.space, pages) {
                contents if contents.is_empty() => {}
                contents => read(contents.start..contents.end),
            },
            Owner::Guard => {}
            _ if self.is_metadata(pages.start) => {}
            _ => read(pages.start..pages.end),
        }
    }

    fn is_void(&self, pages: Pages) -> bool {
        match self.space.map.entry(pages.start).owner() {
            Owner::Slab => false,
            Owner::Large => Large::contents_in(self.space, pages).is_empty(),
            Owner::Guard => true,
            _ => self.is_metadata(pages.start),
        }
    }

    fn private_pages(&self, visit: &mut dyn FnMut(Pages)) {
        self.slots.pages().chain(self.large.live_blocks()).for_each(visit);
    }

    /// The heap could otherwise only grow.
    fn settles_for_inexact(&self) -> bool {
        true
    }
}
