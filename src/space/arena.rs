//! Memory for metadata: chunks in a region of their own, between guard pages, never given back.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::GRANULE;
use super::region::{Area, Regions};
use crate::sys::guard::Guards;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::pages::{Access, Hint, Pages, align_up};

/// Keeps what different threads write on different cache lines.
pub(super) const ALIGN: usize = 64;

/// A chunk is one part in this many of those before it, within these bounds.
const CHUNK_SHARE: usize = 8;
const CHUNKS: (usize, usize) = (256 << 10, 64 << 20);

/// Holds the tables that every heap has. It is no bigger because `mlockall` counts addresses.
const FIRST_CHUNK: usize = 1856 << 10;

/// The start of a chunk.
struct Chunk {
    pages: Pages,
    older: Option<&'static Self>,
}

#[derive(Default)]
pub(super) struct Arena {
    /// The bytes that are left in one of the chunks.
    rest: Mutex<Pages>,
    newest: AtomicPtr<Chunk>,
}

impl Arena {
    /// The address of `len` zero bytes.
    pub(super) fn take(&self, len: usize, regions: &Regions, guards: &Guards) -> Option<usize> {
        let (len, mut rest) = (align_up(len, ALIGN), self.rest.lock());
        if len <= rest.len() {
            rest.start += len;
            return Some(rest.start - len);
        }
        let so_far: usize = self.chunks().map(Pages::len).sum();
        let usual = if so_far == 0 { FIRST_CHUNK } else { (so_far / CHUNK_SHARE).clamp(CHUNKS.0, CHUNKS.1) };
        let generous = usual.max(len);
        let chunk =
            self.add_chunk(generous, regions, guards).or_else(|| self.add_chunk(len, regions, guards))?;
        if chunk.len() - len > rest.len() {
            *rest = Pages { start: chunk.start + len, ..chunk };
        }
        Some(chunk.start)
    }

    /// Returns at least `len` bytes. The caller holds the lock.
    fn add_chunk(&self, len: usize, regions: &Regions, guards: &Guards) -> Option<Pages> {
        let page = regions.config.page;
        let len = align_up(ALIGN + len + 2 * page, GRANULE);
        let mapping = regions.map(Area::Metadata, len, GRANULE, Access::ReadWrite, None)?;
        // Most of it is sparse tables.
        mapping.hint(Hint::NotHuge);
        // SAFETY: the pages are new, and stay for good.
        unsafe {
            let pages = guards.enclose(mapping, page);
            let chunk = pages.start as *mut Chunk;
            chunk.write(Chunk { pages, older: self.newest.load(Acquire).as_ref() });
            self.newest.store(chunk, Release);
            Some(Pages { start: pages.start + ALIGN, ..pages })
        }
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = Pages> + use<> {
        // SAFETY: the pointer is null, or a chunk that lives for good.
        let newest: Option<&'static Chunk> = unsafe { self.newest.load(Acquire).as_ref() };
        core::iter::successors(newest, |chunk| chunk.older).map(|chunk| chunk.pages)
    }

    pub(super) fn hold_lock(&self, fork: Fork) {
        fork.hold(&self.rest);
    }
}
