//! The part of the trap that a `fork` works on.
//!
//! A process with one thread may fork from a signal handler, while the interrupted call holds the lock and
//! everything under it. So this part stands apart. Taking or freeing a span leaves it fit to be copied at every
//! instruction. Whatever else changes the mappings of a view or a backing does so under [`Inventory::defer_signals`].

use core::cell::Cell;

use super::backing::SharedPages;
use super::place::SHARED_CLASSES;
use super::view::View;
use crate::space::Space;
use crate::sys::guard::Guards;
use crate::sys::os::alias::{ForkDetector, Shared};
use crate::sys::os::link;
use crate::sys::os::signal::Blocked;

/// A `fork` between its two handlers.
pub(super) struct Forking {
    /// It comes from a signal handler, and the interrupted call holds the lock.
    pub(super) interrupts_call: bool,
    pub(super) _signals: Option<Blocked>,
}

pub(super) struct Inventory {
    pub(super) space: &'static Space,
    pub(super) has_aliases: bool,
    pub(super) markers: Guards,
    pub(super) newest_view: Cell<Option<&'static View>>,
    pub(super) newest_backings: [Cell<Option<&'static SharedPages>>; SHARED_CLASSES],
    pub(super) fork_detector: ForkDetector,
    /// The process that has copied its backings for a `fork`.
    pub(super) forking_process: Cell<Option<usize>>,
    pub(super) forking: Cell<Option<Forking>>,
    /// Another fork handler has freed a block since that copy.
    pub(super) is_copy_stale: Cell<bool>,
}

// SAFETY: the cells belong to the thread that holds the trap's lock, or to the only one that there is.
unsafe impl Sync for Inventory {}

impl Inventory {
    pub(super) fn new(space: &'static Space) -> Option<&'static Self> {
        let (settings, page) = (&space.config.settings, space.config.page);
        Some(space.keep(Self {
            space,
            // Samples are few, and private pages cost `fork` nothing.
            has_aliases: settings.traps_all() && Shared::is_supported(page),
            markers: Guards::new(settings.guard_markers, 0),
            newest_view: Cell::default(),
            newest_backings: Default::default(),
            fork_detector: ForkDetector::new(page)?,
            forking_process: Cell::default(),
            forking: Cell::default(),
            is_copy_stale: Cell::default(),
        })?)
    }

    pub(super) fn views(&self) -> impl Iterator<Item = &'static View> + use<> {
        core::iter::successors(self.newest_view.get(), |view| view.older).filter(|view| view.count() != 0)
    }

    pub(super) fn backings(&self) -> impl Iterator<Item = &'static SharedPages> {
        self.newest_backings.iter().flat_map(|newest| SharedPages::from_newest(newest.get()))
    }

    /// Keeps a signal handler from forking. It takes two system calls.
    pub(super) fn defer_signals(&self) -> Option<Blocked> {
        (self.has_aliases && link::is_single_threaded()).then(Blocked::asynchronous)
    }

    /// Blocks that other fork handlers make must not miss the snapshot, so they get private pages.
    pub(super) fn can_share(&self) -> bool {
        self.has_aliases && self.forking_process.get().is_none()
    }
}
