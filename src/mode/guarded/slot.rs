//! The addresses for one guarded block, and what is known about it.
//!
//! Only the pages that hold a live block have access. At least one page at either end never has, so a fault
//! in a slot concerns that slot's block.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::block::{Kind, Lookup, Request};
use crate::config::Config;
use crate::home::History;
use crate::home::edges::Edges;
use crate::home::enclosure::{Enclosure, Side};
use crate::home::header::Header;
use crate::options::GuardPlace;
use crate::report::Violation;
use crate::secret::Random;
use crate::space::{Entry, GRANULE, Owner, Space};
use crate::sys::arch::Cpu;
use crate::sys::pages::{Access, Pages, align_down, align_up};
use crate::unwind::Trace;

/// The size of the biggest block that can be guarded. Samples in production stay within the usual slot.
fn largest(config: &Config) -> usize {
    if config.settings.guards_all() { usize::MAX / 2 } else { Slot::usual_len(config.page) - 2 * config.page }
}

/// What a block gets that asks for no alignment.
pub(super) fn usual_align(kind: Kind) -> usize {
    Request::new(kind, 0, 1).align()
}

/// Which end of a block gets the guard, and how the block is aligned.
fn placement(place: GuardPlace, request: Request, random: &mut Random) -> (Side, usize) {
    let usual_align = usual_align(request.kind());
    match place {
        GuardPlace::Before => (Side::Before, request.align()),
        GuardPlace::Either if random.chance(50) => (Side::Before, request.align()),
        // A type's size is a multiple of its alignment. A stricter one than usual was asked for, and stays.
        GuardPlace::Tight if request.align() == usual_align => {
            (Side::After, 1 << (request.size | usual_align).trailing_zeros())
        }
        _ => (Side::After, request.align()),
    }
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

    pub(super) fn of(entry: Entry) -> Option<&'static Self> {
        // SAFETY: only `map` makes entries of this owner, and slots live for good.
        (entry.owner() == Owner::GUARDED).then(|| unsafe { &*(entry.metadata() as *const Self) })
    }

    /// The address space that a slot takes, unless its block is too big for that.
    pub(super) fn usual_len(page: usize) -> usize {
        GRANULE.max(4 * page)
    }

    fn len_for(size: usize, page: usize) -> usize {
        align_up(size + 2 * page, Self::usual_len(page))
    }

    /// The address space that the slot has now.
    pub(super) fn len(&self) -> usize {
        self.mapping.get().len()
    }

    pub(super) fn is_live(&self) -> bool {
        self.header.kind().is_some()
    }

    pub(super) fn fits(request: Request, config: &Config) -> bool {
        request.size <= largest(config) && request.align() <= config.page
    }

    /// Gives a slot that is not live `len` bytes of addresses, and returns whether that worked.
    fn map(&'static self, space: &Space, len: usize) -> bool {
        if self.len() == len {
            return true;
        }
        self.unmap(space);
        let Some(pages) = space.map_pages_with(len, GRANULE, Access::None) else { return false };
        self.mapping.set(pages);
        // SAFETY: this is that owner's record.
        space.map.assign(pages, unsafe { Entry::new(Owner::GUARDED, core::ptr::from_ref(self) as usize) });
        true
    }

    /// Gives back the addresses, unless the program may still use them, and returns how many went.
    pub(super) fn unmap(&self, space: &Space) -> usize {
        if self.is_live() || self.is_retired() {
            return 0;
        }
        let pages = self.mapping.take();
        self.header.mark_unused();
        // SAFETY: the pages hold no block.
        unsafe { space.unmap_pages(pages) };
        pages.len()
    }

    /// Puts a block that [`Self::fits`] in this free slot, and returns whether the kernel allowed it.
    pub(super) fn occupy(
        &'static self,
        space: &Space,
        request: Request,
        trace: &Trace,
        random: &mut Random,
    ) -> bool {
        let (config, page) = (space.config, space.config.page);
        debug_assert!(Self::fits(request, config) && !self.is_live() && !self.is_retired());
        if !self.map(space, Self::len_for(request.size, page)) {
            return false;
        }
        let mapping = self.mapping.get();
        let first = mapping.start + align_down((mapping.len() - align_up(request.size, page)) / 2, page);
        let (side, align) = placement(config.settings.guard_place, request, random);
        let enclosure = Enclosure::against(side, first, request.size, align, page);
        debug_assert!(mapping.start < enclosure.pages.start && enclosure.pages.end < mapping.end);
        // SAFETY: the pages are this slot's.
        if unsafe { enclosure.open() }.is_err() {
            return false;
        }
        self.made_at.set(trace);
        self.nonce.set(random.below(1 << 32) as u32);
        self.header.set_block(enclosure.block);
        // SAFETY: the pages have just been opened.
        unsafe { enclosure.edges(self.nonce.get()) }.write_canary(config);
        self.header.mark_live(request.kind());
        true
    }

    /// Nothing unless the block is live.
    fn edges(&self, page: usize) -> Option<Edges> {
        // SAFETY: a live block's pages are open, and the caller's lock keeps `vacate` from closing them.
        self.is_live().then(|| unsafe { Enclosure::bare(self.header.block(), page).edges(self.nonce.get()) })
    }

    /// Checks the canary and the padding, if the block is live.
    pub(super) fn check(&self, config: &Config) -> Result<(), Violation> {
        self.edges(config.page).map_or(Ok(()), |edges| edges.check(config))
    }

    /// Frees the live block. If the kernel will not close its pages, they are wiped and never used again.
    pub(super) fn vacate(&self, space: &Space, trace: &Trace) {
        let (config, page) = (space.config, space.config.page);
        debug_assert!(self.is_live());
        let Some(edges) = self.edges(page) else { return };
        self.freed_at.set(trace);
        self.header.mark_freed();
        // SAFETY: the program has given the block up.
        if unsafe { Enclosure::bare(edges.block, page).revoke() }.is_err() {
            config.cpu.wipe(edges.bytes);
            space.guards.count_skipped();
            self.retire();
        }
    }

    /// Opens the page that a program has touched, in a slot that is then never used again.
    pub(super) fn forgive(&self, address: usize, page: usize) -> bool {
        let mapping = self.mapping.get();
        if !(mapping.start..mapping.end).contains(&address) {
            return false;
        }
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
