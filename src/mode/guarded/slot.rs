//! The addresses for one guarded block, and what is known about it.
//!
//! Only the pages that hold a live block have access. At least one page at either end never has, so a fault
//! in a slot concerns that slot's block.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::block::{Lookup, Request};
use crate::config::Config;
use crate::home::History;
use crate::home::edges::Edges;
use crate::home::enclosure::{Enclosure, Side};
use crate::home::header::Header;
use crate::report::Violation;
use crate::secret::Random;
use crate::space::{Entry, GRANULE, Owner, Space};
use crate::sys::arch::Cpu;
use crate::sys::pages::{Access, Pages, align_down, align_up};
use crate::unwind::Trace;

/// The size of the biggest block that can be guarded.
pub(crate) fn largest(page: usize) -> usize {
    Slot::len(page) - 2 * page
}

/// A stack that a signal handler can read.
#[derive(Default)]
struct SharedTrace([AtomicUsize; Trace::DEPTH]);

impl SharedTrace {
    fn get(&self) -> Trace {
        Trace(self.0.each_ref().map(|frame| frame.load(Relaxed)))
    }

    fn set(&self, trace: &Trace) {
        for (place, frame) in self.0.iter().zip(trace.0) {
            place.store(frame, Relaxed);
        }
    }
}

/// The header and the stacks can be read at any time, and the cells belong to whoever holds the home's lock.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) header: Header,
    made_at: SharedTrace,
    freed_at: SharedTrace,
    /// Empty while the slot has no addresses.
    mapping: Cell<Pages>,
    nonce: Cell<u32>,
    is_retired: Cell<bool>,
    /// The slot that was made before this one.
    pub(super) older: Option<&'static Slot>,
    /// The slot that was freed after this one.
    pub(super) next_freed: Cell<Option<&'static Slot>>,
}

// SAFETY: see the rule for the cells above.
unsafe impl Sync for Slot {}

impl Slot {
    pub(super) fn new(older: Option<&'static Slot>) -> Self {
        Self { older, ..Self::default() }
    }

    pub(super) fn of(entry: Entry) -> &'static Self {
        debug_assert!(entry.owner() == Owner::Guarded);
        // SAFETY: only `map` makes entries of this owner, and slots live for good.
        unsafe { &*(entry.metadata() as *const Self) }
    }

    /// The address space that each slot takes.
    pub(super) fn len(page: usize) -> usize {
        GRANULE.max(4 * page)
    }

    pub(super) fn fits(request: Request, page: usize) -> bool {
        request.size <= largest(page) && request.align() <= page
    }

    /// Gives the slot addresses, unless it has them. Returns whether it has them now.
    pub(super) fn map(&'static self, space: &Space) -> bool {
        if self.mapping.get().is_empty()
            && let Some(pages) =
                space.map_pages_with(Self::len(space.config.page), GRANULE, Access::None, |_| true)
        {
            self.mapping.set(pages);
            space.map.assign(pages, Entry::new(Owner::Guarded, core::ptr::from_ref(self) as usize));
        }
        !self.mapping.get().is_empty()
    }

    /// Gives back the addresses of a slot that is not live, and returns their length.
    pub(super) fn unmap(&self, space: &Space) -> usize {
        debug_assert!(self.header.kind().is_none());
        let pages = self.mapping.take();
        self.header.mark_unused();
        // SAFETY: the pages hold no block.
        unsafe { space.unmap_pages(pages) };
        pages.len()
    }

    /// Puts a block that [`Self::fits`] in this free slot, and returns whether the kernel allowed it.
    pub(super) fn occupy(
        &self,
        config: &Config,
        request: Request,
        trace: &Trace,
        random: &mut Random,
    ) -> bool {
        let (page, mapping) = (config.page, self.mapping.get());
        debug_assert!(Self::fits(request, page) && !mapping.is_empty() && self.header.kind().is_none());
        let first = mapping.start + align_down((mapping.len() - align_up(request.size, page)) / 2, page);
        let side = if random.chance(50) { Side::Before } else { Side::After };
        let enclosure = Enclosure::against(side, first, request.size, request.align(), page);
        // SAFETY: the pages are this slot's.
        if unsafe { enclosure.open() }.is_err() {
            return false;
        }
        self.made_at.set(trace);
        self.nonce.set(random.below(1 << 32) as u32);
        self.header.set_block(enclosure.block);
        self.edges(page).write_canary(config);
        self.header.mark_live(request.kind());
        true
    }

    /// Only for a slot whose pages have access.
    fn edges(&self, page: usize) -> Edges {
        // SAFETY: `occupy` has opened the pages, and the caller's lock keeps `vacate` from closing them.
        unsafe { Enclosure::bare(self.header.block(), page).edges(self.nonce.get()) }
    }

    /// Checks the canary and the padding, if the block is live.
    pub(super) fn check(&self, config: &Config) -> Result<(), Violation> {
        if self.header.kind().is_some() { self.edges(config.page).check(config) } else { Ok(()) }
    }

    /// Frees the live block. If the kernel will not close its pages, they are wiped and never used again.
    pub(super) fn vacate(&self, space: &Space, trace: &Trace) {
        let (config, page) = (space.config, space.config.page);
        self.freed_at.set(trace);
        self.header.mark_freed();
        // SAFETY: the program has given the block up.
        if unsafe { Enclosure::bare(self.header.block(), page).revoke() }.is_err() {
            config.cpu.wipe(self.edges(page).bytes);
            space.guards.count_skipped();
            self.retire();
        }
    }

    /// Opens the page that a program has touched, in a slot that is then never used again.
    pub(super) fn forgive(&self, address: usize, page: usize) -> bool {
        self.retire();
        // SAFETY: the page is this slot's, and only gains access.
        unsafe { Pages::at(align_down(address, page), page).protect(Access::ReadWrite) }.is_ok()
    }

    pub(super) fn retire(&self) {
        self.is_retired.set(true);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    pub(super) fn made_at(&self) -> Trace {
        self.made_at.get()
    }

    pub(super) fn history(&self) -> Option<History> {
        let freed_at = match self.header.look_up() {
            Lookup::Live(_) => None,
            Lookup::Freed(_) => Some(self.freed_at.get()),
            Lookup::Unused | Lookup::Foreign => return None,
        };
        Some(History { made_at: self.made_at(), freed_at })
    }
}
