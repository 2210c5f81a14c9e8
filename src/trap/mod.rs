//! Trapped blocks: each has virtual pages of its own, which fault from the moment that it is freed.
//!
//! This is DangZero (Gorter, Koning, Bos and Giuffrida) in user space. One lock covers it all: a
//! free's system call costs more than the wait, and a scan or a `fork` needs everything at rest.

mod budget;
mod fork;
mod place;
mod reclaim;
mod record;
mod seal;
mod slab;
mod stacks;
mod view;

use core::ops::DerefMut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use budget::Budget;
use place::{LANES, Lane};
use record::{Facts, State};
use slab::Slab;
pub(crate) use stacks::Trace;
use stacks::{Stacks, Store};
use view::{Cell, View, first_change};

use crate::block::{Claim, Request, Resize, Sighting};
use crate::cache::Cache;
use crate::options::{Profile, Settings};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::{Owner, Space};
use crate::sys::alias::{ForkWitness, Shared};
use crate::sys::frame::Frame;
use crate::sys::guard::Guards;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::pages::Pages;
use crate::sys::process;

const WARNING: &[u8] = b"ravelin: warning: some blocks cannot be trapped, and get the default protections
  to trap more, raise trap_memory and trap_mappings in RAVELIN_OPTIONS, or the limits of the process\n";

pub(crate) struct Trap {
    space: &'static Space,
    keeper: Mutex<Keeper>,
    stacks: &'static Store,
    tally: Tally<AtomicUsize>,
}

/// The counters are written under the lock, and read at any time.
#[derive(Default)]
pub(crate) struct Tally<N = usize> {
    pub(crate) live_blocks: N,
    pub(crate) live_bytes: N,
    pub(crate) trapped: N,
    pub(crate) missed: N,
    pub(crate) reclaims: N,
}

/// Everything under the lock.
struct Keeper {
    space: &'static Space,
    /// Only some blocks come here, in a process that must never be stopped.
    samples: bool,
    has_aliases: bool,
    markers: Guards,
    random: Random,
    budget: Budget,
    stacks: Stacks,
    lanes: [Lane; LANES],
    newest_view: Option<&'static View>,
    unused_view: Option<&'static View>,
    /// Pages freed since the last attempt to reclaim.
    dead_pages: usize,
    /// What that attempt cost, as the number of freed pages that pay for it, and whether it failed.
    effort: usize,
    is_thwarted: bool,
    reclaims: usize,
    witness: ForkWitness,
    forking_process: Option<usize>,
}

// SAFETY: the cells of views, slabs and stacks are reached through the keeper only.
unsafe impl Send for Keeper {}

impl Keeper {
    fn page(&self) -> usize {
        self.space.config.page
    }

    fn views(&self) -> impl Iterator<Item = &'static View> + use<> {
        core::iter::successors(self.newest_view, |view| view.older).filter(|view| view.count() != 0)
    }

    fn slabs(&self) -> impl Iterator<Item = &'static Slab> {
        self.lanes.iter().flat_map(Lane::slabs)
    }

    /// A damaged cell is never used again.
    fn check_or_retire(&self, cell: Cell) -> Result<(), Violation> {
        cell.check(self.space.config).inspect_err(|_| {
            if cell.facts().state == State::Live {
                cell.record().note_free(0);
            }
            cell.record().set(Facts { state: State::Damaged, ..cell.facts() });
        })
    }
}

impl Trap {
    pub(crate) fn takes_all(settings: &Settings) -> bool {
        settings.profile == Profile::Trap
    }

    pub(crate) fn is_wanted(settings: &Settings) -> bool {
        Self::takes_all(settings) || settings.trap_sample != 0
    }

    pub(crate) fn new(space: &'static Space) -> Option<&'static Self> {
        let (settings, page) = (&space.config.settings, space.config.page);
        let (samples, stacks) =
            (!Self::takes_all(settings), Stacks::new(space, Budget::for_stacks(settings))?);
        let store = stacks.store;
        let keeper = Keeper {
            space,
            samples,
            // Samples are few, and private pages cost `fork` nothing.
            has_aliases: !samples && Shared::is_supported(page),
            markers: Guards::new(settings.guard_markers, 0),
            random: space.random(),
            budget: Budget::new(settings),
            stacks,
            lanes: Default::default(),
            newest_view: None,
            unused_view: None,
            dead_pages: 0,
            effort: 0,
            is_thwarted: false,
            reclaims: 0,
            witness: ForkWitness::new(page)?,
            forking_process: None,
        };
        Some(space.keep(Self {
            space,
            keeper: Mutex::new(keeper),
            stacks: store,
            tally: Tally::default(),
        })?)
    }

    fn keeper(&self) -> impl DerefMut<Target = Keeper> {
        let mut keeper = self.keeper.lock();
        if keeper.witness.is_in_child() {
            keeper.leave_parent();
        }
        keeper
    }

    /// Whether this allocation is to be trapped.
    pub(crate) fn wants(&self, cache: Option<&mut Cache>, request: Request, has_fast_path: bool) -> bool {
        let settings = &self.space.config.settings;
        let counted = has_fast_path && request.size <= settings.large_above;
        Self::takes_all(settings)
            || cache.map_or_else(
                || self.space.random().below(settings.trap_sample) == 0,
                |cache| cache.take_sample(settings.trap_sample, counted),
            )
    }

    /// Gives a block of zeroes, or nothing if the block must do with the default protections.
    #[inline(always)]
    pub(crate) fn allocate(&self, request: Request) -> Result<Option<usize>, Failure> {
        self.allocate_at(request, Frame::here())
    }

    #[inline(never)]
    fn allocate_at(&self, request: Request, frame: Frame) -> Result<Option<usize>, Failure> {
        let (ledger, trace) = (&self.space.ledger, Trace::above(frame));
        let may_share = Self::takes_all(&self.space.config.settings) && !fork::may_be_libcs(request, &trace);
        ledger.charge(request.size)?;
        let mut keeper = self.keeper();
        let outcome = keeper.allocate(request, may_share, &trace);
        self.tally.reclaims.store(keeper.reclaims, Relaxed);
        if let Ok(Some(_)) = outcome {
            ledger.note_peak();
            self.tally.trapped.store(self.tally.trapped.load(Relaxed) + 1, Relaxed);
            self.count_live(1, request.size as isize);
        } else {
            ledger.refund(request.size);
        }
        // A request that no heap could meet is no reason to warn.
        if outcome == Ok(None) && (request.size < 1 << 30 || Pages::could_map(request.size + request.align()))
        {
            self.count_missed(1);
        }
        Ok(outcome?)
    }

    fn count_live(&self, blocks: isize, bytes: isize) {
        for (count, change) in [(&self.tally.live_blocks, blocks), (&self.tally.live_bytes, bytes)] {
            count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
        }
    }

    /// Counts blocks that should have been trapped. A full budget is the normal state of sampling.
    fn count_missed(&self, blocks: usize) {
        let is_first = self.tally.missed.fetch_add(blocks, Relaxed) == 0 && blocks != 0;
        if is_first && Self::takes_all(&self.space.config.settings) {
            process::write_stderr(WARNING);
        }
    }

    /// Judges a pointer from the metadata alone. The caller holds the lock.
    fn judge(&self, address: usize, claim: Claim) -> Result<Cell, Violation> {
        // A reclaim may have dropped the view while this thread waited.
        let cell = Cell::find(self.space, address).ok_or(Violation::ForeignFree { pointer: address })?;
        match cell.sight() {
            Sighting::Live(block) if block.start == address => {
                Violation::check_claim(claim, block, cell.facts().kind, &self.space.config.settings)
                    .map(|()| cell)
            }
            there => Err(Violation::of_bad_pointer(address, there)),
        }
    }

    #[inline(always)]
    pub(crate) fn free(&self, address: usize, claim: Claim) -> Result<(), Violation> {
        self.free_at(address, claim, Frame::here())
    }

    #[inline(never)]
    fn free_at(&self, address: usize, claim: Claim, frame: Frame) -> Result<(), Violation> {
        let trace = Trace::above(frame);
        let mut keeper = self.keeper();
        let cell = self.judge(address, claim)?;
        let size = cell.facts().size;
        self.count_live(-1, -(size as isize));
        keeper.check_or_retire(cell)?;
        self.space.ledger.refund(size);
        if !keeper.vacate(cell, &trace) {
            self.count_missed(1);
        }
        Ok(())
    }

    /// A trapped block always moves, so that every stale pointer faults.
    pub(crate) fn try_resize(&self, address: usize, claim: Claim) -> Result<Resize, Violation> {
        let _keeper = self.keeper();
        let cell = self.judge(address, claim)?;
        cell.check(self.space.config).map(|()| Resize::MustMove { old_size: cell.facts().size })
    }

    #[inline]
    pub(crate) fn sight(owner: Owner, address: usize) -> Sighting {
        Cell::at(owner, address).sight()
    }

    /// Where the block at `address` was freed, if it was, and where it was made. Takes no lock.
    pub(crate) fn history(&self, address: usize) -> Option<(Option<Trace>, Trace)> {
        let cell = Cell::find(self.space, address).filter(|cell| cell.facts().state != State::Vacant)?;
        let freed_at = match cell.facts().state {
            State::Live => None,
            State::Damaged if cell.record().freed_at() == 0 => None,
            _ => Some(self.stacks.trace(cell.record().freed_at())),
        };
        Some((freed_at, self.stacks.trace(cell.record().made_at())))
    }

    /// Makes the freed block at `address` accessible for good, and returns whether that worked.
    pub(crate) fn forgive(&self, address: usize) -> bool {
        let mut keeper = self.keeper();
        Cell::find(self.space, address).is_some_and(|cell| keeper.forgive(cell))
    }

    pub(crate) fn tally(&self) -> Tally {
        let Tally { live_blocks, live_bytes, trapped, missed, reclaims } = &self.tally;
        let [live_blocks, live_bytes, trapped, missed, reclaims] =
            [live_blocks, live_bytes, trapped, missed, reclaims].map(|count| count.load(Relaxed));
        Tally { live_blocks, live_bytes, trapped, missed, reclaims }
    }

    /// Returns whether any memory went back to the system.
    pub(crate) fn trim(&self) -> bool {
        self.keeper().slabs().fold(false, |any, slab| slab.release_if_empty() | any)
    }

    /// For when an allocation would otherwise fail. The freed blocks that stop faulting count as missed.
    pub(crate) fn give_up_addresses(&self) -> Result<(), Violation> {
        let blocks = self.keeper().drop_dead_views()?;
        self.count_missed(blocks);
        Ok(())
    }

    /// Checks every block and every free slot. `found` runs with no lock held.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let config = self.space.config;
        let views = core::iter::successors(self.keeper().newest_view, |view| view.older);
        for cell in views.flat_map(View::cells) {
            let keeper = self.keeper();
            // A live block stays the program's, whose free then retires it.
            let is_live = cell.facts().state == State::Live;
            let outcome = if is_live { cell.check(config) } else { keeper.check_or_retire(cell) };
            drop(keeper);
            outcome.err().into_iter().for_each(&mut *found);
        }
        let next_damage =
            || self.keeper().slabs().find_map(|slab| slab.retire_damaged(|slot| first_change(config, slot)));
        while let Some(at) = next_damage() {
            found(Violation::StrayWrite { at });
        }
    }

    /// Also gives a child its own memory.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        if fork == Fork::Before {
            fork.hold(&self.keeper);
            self.keeper().before_fork();
        } else {
            self.keeper().after_fork();
            fork.hold(&self.keeper);
        }
    }
}
