//! The owner of one heap's pages: regions at random addresses, the extents that both homes take from them, the
//! account of idle memory, the arena for metadata, and the map of owners.

mod arena;
mod cards;
mod extent;
mod idle;
mod ledger;
mod list;
mod map;
mod region;
mod vacant;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use arena::Arena;
pub(crate) use cards::{CARD_BYTES, Card};
use extent::Unassigned;
pub(crate) use extent::{Backing, Extent};
use idle::Idle;
pub(crate) use idle::{LARGEST_WARM, Release};
pub(crate) use list::{Linked, Links, List};
pub(crate) use map::{Entry, GRANULE, Map, Owner};
use region::{Area, Regions};
use vacant::Vacancies;
pub(crate) use vacant::{Ground, Shape};

use crate::config::Config;
use crate::options::Settings;
use crate::secret::Random;
use crate::sys::guard::{Guards, MAPPINGS_PER_SPLIT};
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::memory;
use crate::sys::pages::{Access, Pages};
use ledger::Ledger;

/// Two kinds of freed extents cost a split each: warm ones, and those in quarantine on open ground. Each kind
/// may number this many, as far as an eighth of `guard_mappings` covers it.
const WAITING_EXTENTS: (usize, usize) = (20, 1024);

/// What every part of a heap builds on. It lives in its own arena, for good.
pub(crate) struct Space {
    pub(crate) config: &'static Config,
    pub(crate) map: Map,
    pub(crate) ledger: Ledger,
    pub(crate) idle: Idle,
    pub(crate) guards: Guards,
    /// See [`WAITING_EXTENTS`].
    pub(crate) most_waiting: usize,
    pub(crate) cards: Mutex<cards::Cards>,
    mapped: AtomicUsize,
    regions: Regions,
    unassigned: Mutex<Unassigned>,
    vacancies: Mutex<Vacancies>,
    arena: Arena,
}

impl Space {
    pub(crate) fn new(settings: Settings) -> Option<&'static Self> {
        if !settings.madvise {
            memory::forbid_advice();
        }
        let waiting = (settings.guard_mappings / 8 / MAPPINGS_PER_SPLIT).min(WAITING_EXTENTS.1);
        let for_guards = settings.guard_mappings - 2 * waiting * MAPPINGS_PER_SPLIT;
        let guards = Guards::new(settings.guard_markers, for_guards);
        let config = Config::seal(settings, &guards)?;
        let (regions, arena) = (Regions::new(config), Arena::default());
        let place = arena.take(size_of::<Self>() + size_of::<map::Root>(), &regions, &guards)? as *mut Self;
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are a root without leaves.
        unsafe {
            place.write(Self {
                config,
                map: Map(&*place.add(1).cast()),
                ledger: Ledger::new(config.settings.memory_limit),
                idle: Idle::default(),
                guards,
                most_waiting: waiting.max(WAITING_EXTENTS.0),
                cards: Mutex::default(),
                mapped: AtomicUsize::new(0),
                regions,
                unassigned: Mutex::default(),
                vacancies: Mutex::default(),
                arena,
            });
            Some(&*place)
        }
    }

    /// The address of `len` zero bytes of metadata, aligned to a cache line.
    pub(crate) fn metadata_bytes(&self, len: usize) -> Option<usize> {
        self.arena.take(len, &self.regions, &self.guards)
    }

    /// Moves `value` into metadata memory, for good.
    pub(crate) fn keep<T>(&self, value: T) -> Option<&'static mut T> {
        const { assert!(align_of::<T>() <= arena::ALIGN) };
        let place = self.metadata_bytes(size_of::<T>())? as *mut T;
        // SAFETY: the bytes are fresh, aligned and never freed.
        unsafe {
            place.write(value);
            Some(&mut *place)
        }
    }

    /// The same for a big value, whose pages then take memory only once they are used.
    ///
    /// # Safety
    /// All zero bytes are a valid `T`.
    pub(crate) unsafe fn zeroed<T>(&self) -> Option<&'static mut T> {
        const { assert!(align_of::<T>() <= arena::ALIGN) };
        // SAFETY: the bytes are fresh, aligned and never freed, and the caller vouches for zeroes.
        Some(unsafe { &mut *(self.metadata_bytes(size_of::<T>())? as *mut T) })
    }

    /// Maps whole granules for a home that keeps mappings of its own, ready for [`Map::assign`].
    ///
    /// `align` is at least a granule.
    pub(crate) fn map_pages(&self, len: usize, align: usize) -> Option<Pages> {
        self.map_in(Area::Other, len, align, Access::ReadWrite)
    }

    /// The same with any access.
    pub(crate) fn map_pages_with(&self, len: usize, align: usize, access: Access) -> Option<Pages> {
        self.map_in(Area::Other, len, align, access)
    }

    fn map_in(&self, area: Area, len: usize, align: usize, access: Access) -> Option<Pages> {
        self.adopt(self.regions.map(area, len, align, access, Some((self.map, self.mapped())))?)
    }

    /// Enters pages that have just been mapped in the map, as holding no block.
    fn adopt(&self, pages: Pages) -> Option<Pages> {
        // SAFETY: zeroes are a leaf without owners.
        let new_leaf = || unsafe { self.zeroed() }.map(|leaf| &*leaf);
        if self.map.cover(pages, new_leaf).is_none() {
            // SAFETY: just mapped, and unused.
            let _ = unsafe { pages.unmap() };
            return None;
        }
        self.map.assign(pages, Entry::GUARD);
        self.mapped.fetch_add(pages.len(), Relaxed);
        Some(pages)
    }

    /// Undoes [`Self::map_pages`], for any whole granules of them.
    ///
    /// # Safety
    /// Nothing uses the pages again.
    pub(crate) unsafe fn unmap_pages(&self, pages: Pages) {
        // SAFETY: passed on to the caller. At the limit on mappings only the memory can go.
        unsafe {
            if !pages.is_empty() && !self.try_unmap(pages) {
                pages.purge();
            }
        }
    }

    /// Returns whether that worked. If not, the pages are in the map as holding no block.
    ///
    /// # Safety
    /// As for [`Self::unmap_pages`].
    unsafe fn try_unmap(&self, pages: Pages) -> bool {
        self.map.assign(pages, Entry::NONE);
        // SAFETY: passed on to the caller.
        if unsafe { pages.unmap() }.is_err() {
            self.map.assign(pages, Entry::GUARD);
            return false;
        }
        self.regions.note_unmapped(pages);
        self.mapped.fetch_sub(pages.len(), Relaxed);
        true
    }

    /// How far a region is opened ahead of need.
    fn ahead(&self) -> usize {
        const SHARE: usize = 32;
        const MOST: usize = 32 << 20;
        (self.mapped() / SHARE).min(MOST)
    }

    /// Bytes of address space for blocks.
    pub(crate) fn mapped(&self) -> usize {
        self.mapped.load(Relaxed)
    }

    /// Every mapping that holds metadata, but for the configuration's. Takes no lock.
    pub(crate) fn metadata(&self) -> impl Iterator<Item = Pages> + use<> {
        self.arena.chunks()
    }

    /// A generator that nothing else has had.
    pub(crate) fn random(&self) -> Random {
        self.regions.random()
    }

    /// Makes a forked child's choices differ from its parent's and its siblings'.
    pub(crate) fn diverge(&self) {
        self.regions.diverge();
    }

    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.cards);
        fork.hold(&self.unassigned);
        fork.hold(&self.vacancies);
        self.arena.hold_lock(fork);
    }
}
