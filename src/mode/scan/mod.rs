//! The search for pointers to freed memory, on which `sweep` and `trap` build.
//!
//! Its user puts the addresses that it asks about in the [`Filter`]. The scanner stops the other threads, reads
//! every word that the program may have written to private memory, and passes on those that the filter admits.

mod filter;
mod reader;
mod roots;

use core::cell::Cell;
use core::ops::Range;

pub(crate) use filter::Filter;
use roots::{Pass, Remembered, Scratch};

use crate::space::Space;
use crate::sys::arch::registers::ProtectionKeys;
use crate::sys::os::procfs;
use crate::sys::os::world::{self, Stillness, Stopped, World};
use crate::sys::pages::Pages;

/// What a search is for. Its methods run in several threads while all others are stopped, wherever they were: so
/// they take no lock.
pub(crate) trait Quarry: Sync {
    /// Some word holds `address`. The filter also admits a few that it was not given.
    fn found(&self, address: usize);

    /// Gives the parts of `pages` that may hold the program's pointers. They lie in one granule, and may have
    /// memory. Parts start and end at whole words.
    fn parts_to_read(&self, pages: Pages, read: &mut dyn FnMut(Range<usize>));

    /// Whether it is plain that `pages`, which lie in one granule, have no such part. It must not read them.
    fn is_void(&self, _pages: Pages) -> bool {
        false
    }

    /// Gives the pages of blocks that are no private memory, and so are not listed. They can be read.
    fn shared_pages(&self, _visit: &mut dyn FnMut(Pages)) {}

    /// Gives the pages of all other blocks, for when there is no list of mappings.
    fn private_pages(&self, _visit: &mut dyn FnMut(Pages)) {}

    /// Whether a search that is known to be inexact is worth making.
    fn settles_for_inexact(&self) -> bool;
}

/// Why a search may have missed a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    RunningThread,
    NoProc,
    UnreadMemory,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    /// Nothing if the search was exact.
    pub(crate) gap: Option<Gap>,
    pub(crate) bytes_read: usize,
    /// The bytes that could have been read in the time that threads and mappings took.
    pub(crate) overhead: usize,
    pub(crate) pause_us: usize,
}

pub(crate) struct Scanner {
    space: &'static Space,
    pub(crate) filter: Filter,
    keys: Option<ProtectionKeys>,
    state: &'static mut State,
}

/// All zero bytes are valid. Only the pages that are used take memory.
struct State {
    world: World,
    scratch: Scratch,
    remembered: Remembered,
}

impl Scanner {
    pub(crate) fn new(space: &'static Space) -> Option<Self> {
        world::note_process();
        // SAFETY: see `State`.
        let state = unsafe { space.zeroed() }?;
        Some(Self { space, filter: Filter::new(space)?, keys: ProtectionKeys::detect(), state })
    }

    /// Notes the mappings, for a process that will lose sight of `/proc` before its first search.
    pub(crate) fn remember_mappings(&mut self) {
        self.state.remembered.refresh(self.space, &mut self.state.scratch);
    }

    pub(crate) fn search(&mut self, quarry: &dyn Quarry) -> Outcome {
        let start = core::ptr::from_ref(self.state) as usize;
        let notes = (start, start + size_of::<State>());
        let target =
            reader::Target { space: self.space, filter: &self.filter, quarry, keys: self.keys, notes };
        let (State { world, scratch, remembered }, outcome) =
            (&mut *self.state, Cell::new(Outcome::default()));
        let mut work = |stopped: &Stopped, may_put_off: bool| {
            let gap = match stopped.stillness {
                Stillness::Complete => None,
                Stillness::Partial => Some(Gap::RunningThread),
                Stillness::Unconfirmed => Some(Gap::NoProc),
            };
            let is_wanted = gap.is_none()
                || quarry.settles_for_inexact() && !(may_put_off && procfs::lacks_descriptors());
            outcome.set(if is_wanted {
                Pass::run(target, stopped, gap, scratch, remembered)
            } else {
                Outcome { gap, ..Outcome::default() }
            });
        };
        procfs::forget_lack();
        let mut pause_us = world.while_stopped(&mut |stopped| work(stopped, true));
        if outcome.get().gap.is_some() && procfs::lacks_descriptors() {
            procfs::forget_lack();
            let work = &mut |stopped: &Stopped| work(stopped, false);
            pause_us +=
                world.while_stopped_with_descriptors(work).unwrap_or_else(|| world.while_stopped(work));
        }
        Outcome { pause_us, ..outcome.get() }
    }
}

/// Call this on both sides after a `fork`.
pub(crate) fn after_fork() {
    world::note_process();
}
