//! Regions: where new mappings go.
//!
//! A region starts at a random address and grows upward, by mappings whose place is passed to the kernel as a
//! hint. Nothing is reserved ahead. So far from all else, the addresses above a region are almost surely free.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{GRANULE, Map, Owner};
use crate::config::Config;
use crate::secret::{Random, Seeds};
use crate::sys::os::memory;
use crate::sys::pages::{Access, Pages, align_up};

/// After this many hints that the kernel has not followed, it chooses the place.
const HINTS: usize = 3;

/// A region goes back to its start, and fills its holes, once it is this many times as long as its mappings
/// need. That bounds the map's leaves, which are never freed.
const SLACK: usize = 4;
const SHORTEST_LAP: usize = 256 << 20;

/// What a region is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    Metadata,
    Slots,
    HugeSlots,
    ClosedGround,
    OpenGround,
    /// Extents with free addresses above them, to grow into.
    Apart,
    Other,
}

impl Area {
    const COUNT: usize = Self::Other as usize + 1;

    /// How many times its length a mapping keeps the next one away.
    const fn spacing(self) -> usize {
        if matches!(self, Self::Apart) { 16 } else { 1 }
    }
}

#[derive(Default)]
struct Region {
    /// Zero until the kernel has followed a hint.
    start: AtomicUsize,
    /// Where the search for the next place begins.
    next: AtomicUsize,
}

/// A thread that loses a race for a place starts a new island, which costs a mapping. So the core's callers lock.
pub(super) struct Regions {
    pub(super) config: &'static Config,
    seeds: Seeds,
    /// The kernel decides how many of these are drawn, which must not change any other draw under a fixed seed.
    places: Seeds,
    all: [Region; Area::COUNT],
}

impl Regions {
    pub(super) fn new(config: &'static Config) -> Self {
        let (seeds, places): (Seeds, Seeds) = Default::default();
        places.keep_apart_from(&seeds);
        Self { config, seeds, places, all: Default::default() }
    }

    pub(super) fn diverge(&self) {
        self.seeds.diverge(self.config.cpu, &self.config.mac);
        self.places.keep_apart_from(&self.seeds);
    }

    pub(super) fn random(&self) -> Random {
        self.seeds.next(self.config.cpu, &self.config.mac)
    }

    /// Maps `len` bytes at a multiple of `align`. Both are whole granules.
    ///
    /// A region that can have holes needs `blocks`: the map, and the number of bytes that are in it.
    pub(super) fn map(
        &self,
        area: Area,
        len: usize,
        align: usize,
        access: Access,
        blocks: Option<(Map, usize)>,
    ) -> Option<Pages> {
        debug_assert!(len.is_multiple_of(GRANULE) && align >= GRANULE);
        let region = &self.all[area as usize];
        let lap = (SLACK * area.spacing() * (blocks.map_or(0, |(_, mapped)| mapped) + len)).max(SHORTEST_LAP);
        for attempt in 0..HINTS {
            let (start, next) = (region.start.load(Relaxed), region.next.load(Relaxed));
            let from = match (start, attempt) {
                (0, _) => self.random_in(lower_middle()),
                (_, 0) if blocks.is_some() && next >= start + lap => start,
                (_, 0) => next,
                _ => self.random_in(Pages::at(start, lap)),
            };
            let mut wanted = Pages::at(align_up(from, align), len);
            while let Some(taken) = blocks.and_then(|(map, _)| last_taken(map, wanted)) {
                wanted = Pages::at(align_up(taken + GRANULE, align), len);
            }
            if map_exactly(wanted, access)? {
                let _ = region.start.compare_exchange(0, wanted.start, Relaxed, Relaxed);
                region.next.store(wanted.start + area.spacing() * len, Relaxed);
                return Some(wanted);
            }
        }
        Pages::map_aligned(len, align, self.config.page, access)
    }

    /// Keeps a region's next mapping beside its last, so that the kernel counts them as one.
    pub(super) fn note_unmapped(&self, pages: Pages) {
        for region in self.all.iter().filter(|region| pages.start >= region.start.load(Relaxed)) {
            let _ = region.next.compare_exchange(pages.end, pages.start, Relaxed, Relaxed);
        }
    }

    fn random_in(&self, range: Pages) -> usize {
        let mut random = self.places.next(self.config.cpu, &self.config.mac);
        range.start + random.below((range.len() / GRANULE).min(1 << 32)) * GRANULE
    }
}

/// Half of the address space. Runtimes want addresses below it, and the kernel puts programs and libraries above.
fn lower_middle() -> Pages {
    let end = memory::address_space_end();
    Pages::at(end / 8, end / 2)
}

/// Maps `pages`, which begin where a mapping for blocks ends, if they are free.
pub(super) fn map_onward(pages: Pages, access: Access, map: Map) -> Option<Pages> {
    (last_taken(map, pages).is_none() && map_exactly(pages, access)?).then_some(pages)
}

fn last_taken(map: Map, pages: Pages) -> Option<usize> {
    (pages.start..pages.end).step_by(GRANULE).rev().find(|&at| map.entry(at).owner() != Owner::Nobody)
}

/// Whether `wanted` are now mapped, or nothing if the kernel has no such memory anywhere.
fn map_exactly(wanted: Pages, access: Access) -> Option<bool> {
    let pages = Pages::map_near(wanted.start, wanted.len(), access)?;
    if pages != wanted {
        // SAFETY: just mapped, and unused.
        let _ = unsafe { pages.unmap() };
    }
    Some(pages == wanted)
}
