//! One heap's address space: the addresses for sub-bags, the arena for metadata, and the map of owners.

mod arena;
mod cards;
mod extent;
mod ledger;
mod map;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use arena::Arena;
pub(crate) use cards::{CARD_BYTES, Card};
use extent::Unassigned;
pub(crate) use extent::{Backing, Extent};
pub(crate) use map::{Entry, GRANULE, Map, Owner};

use crate::config::Config;
use crate::options::Settings;
use crate::secret::{Random, Seeds};
use crate::sys::guard::Guards;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::memory;
use crate::sys::pages::{Access, Pages};
use ledger::Ledger;

/// What every part of a heap builds on. It lives in its own arena, for good.
pub(crate) struct Space {
    pub(crate) config: &'static Config,
    pub(crate) map: Map,
    pub(crate) ledger: Ledger,
    pub(crate) guards: Guards,
    pub(crate) cards: Mutex<cards::Cards>,
    seeds: Seeds,
    mapped: AtomicUsize,
    unassigned: Mutex<Unassigned>,
    arena: Mutex<Arena>,
}

impl Space {
    pub(crate) fn new(settings: Settings) -> Option<&'static Self> {
        if !settings.madvise {
            memory::forbid_advice();
        }
        let guards = Guards::new(settings.guard_markers, settings.guard_mappings);
        let config = Config::seal(settings, &guards)?;
        let mut arena = Arena::default();
        let place =
            arena.take(size_of::<Self>() + size_of::<map::Root>(), &guards, config.page)? as *mut Self;
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are a root without leaves.
        unsafe {
            place.write(Self {
                config,
                map: Map(&*place.add(1).cast()),
                ledger: Ledger::new(config.settings.memory_limit),
                guards,
                cards: Mutex::default(),
                seeds: Seeds::default(),
                mapped: AtomicUsize::new(0),
                unassigned: Mutex::default(),
                arena: Mutex::new(arena),
            });
            Some(&*place)
        }
    }

    /// The address of `len` zero bytes of metadata, aligned to a cache line.
    pub(crate) fn metadata_bytes(&self, len: usize) -> Option<usize> {
        self.arena.lock().take(len, &self.guards, self.config.page)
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

    /// Maps whole granules for blocks, ready for [`Map::assign`]. `align` is at least a granule.
    pub(crate) fn map_pages(&self, len: usize, align: usize) -> Option<Pages> {
        self.map_pages_with(len, align, Access::ReadWrite, |_| true)
    }

    /// The same with any access, unless `prepare` says no. It runs before any metadata is spent on the pages.
    pub(crate) fn map_pages_with(
        &self,
        len: usize,
        align: usize,
        access: Access,
        prepare: impl FnOnce(Pages) -> bool,
    ) -> Option<Pages> {
        let pages = Pages::map_aligned(len, align, self.config.page, access)?;
        // SAFETY: zeroes are a leaf without owners.
        let new_leaf = || unsafe { self.zeroed() }.map(|leaf| &*leaf);
        if !prepare(pages) || self.map.cover(pages, new_leaf).is_none() {
            // SAFETY: just mapped, and unused.
            let _ = unsafe { pages.unmap() };
            return None;
        }
        self.mapped.fetch_add(len, Relaxed);
        Some(pages)
    }

    /// Undoes [`Self::map_pages`], for any whole granules of them.
    ///
    /// # Safety
    /// Nothing uses the pages again.
    pub(crate) unsafe fn unmap_pages(&self, pages: Pages) {
        if pages.is_empty() {
            return;
        }
        self.map.assign(pages, Entry::NONE);
        // SAFETY: passed on to the caller. At the limit on mappings only the memory can go.
        if unsafe { pages.unmap().inspect_err(|_| _ = pages.purge()) }.is_ok() {
            self.mapped.fetch_sub(pages.len(), Relaxed);
        }
    }

    /// Bytes of address space for blocks.
    pub(crate) fn mapped(&self) -> usize {
        self.mapped.load(Relaxed)
    }

    /// A generator that nothing else has had.
    pub(crate) fn random(&self) -> Random {
        self.seeds.next(self.config.cpu, &self.config.mac)
    }

    /// Makes a forked child's choices differ from its parent's and its siblings'.
    pub(crate) fn diverge(&self) {
        self.seeds.diverge(self.config.cpu, &self.config.mac);
    }

    pub(crate) fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.cards);
        fork.hold(&self.unassigned);
        fork.hold(&self.arena);
    }
}
