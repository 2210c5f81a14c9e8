//! Trapped blocks: each has virtual pages of its own, which fault from the moment that it is freed.
//!
//! This is DangZero (Gorter, Koning, Bos and Giuffrida) in user space. One lock covers it all: a
//! free's system call costs more than the wait, and a scan or a `fork` needs everything at rest.

mod backing;
mod budget;
mod fork;
mod inventory;
mod place;
mod reclaim;
mod record;
mod seal;
mod stacks;
mod view;

use core::ops::DerefMut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::unwind::Trace;
use budget::Budget;
use inventory::Inventory;
use place::{CLASSES, ViewClass};
use record::{State, Status};
use stacks::{Stacks, Store};
use view::{Span, View};

use crate::block::{Claim, Lookup, Request, Resize};
use crate::home::{Caller, History, Home};
use crate::mode::scan::Scanner;
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::space::{Entry, Space};
use crate::stats::Stats;
use crate::sys::arch::frame::Frame;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::{link, process};
use crate::sys::pages::{Access, Pages};

/// The most spans that a view has.
const MOST_SPANS: usize = 512;

const WARNING: &[u8] = b"ravelin: warning: some blocks cannot be trapped, and get the default protections
  to trap more, raise trap_memory and trap_mappings in RAVELIN_OPTIONS, or the limits of the process\n";

pub(crate) struct Trap {
    space: &'static Space,
    views: Mutex<Views>,
    inventory: &'static Inventory,
    stacks: &'static Store,
    counters: Counters,
}

/// The counters are written under the lock, and read at any time.
#[derive(Default)]
struct Counters {
    live_blocks: AtomicUsize,
    live_bytes: AtomicUsize,
    trapped: AtomicUsize,
    missed: AtomicUsize,
    reclaims: AtomicUsize,
}

/// Everything under the lock.
struct Views {
    space: &'static Space,
    /// Only some blocks come here, in a process that must never be stopped.
    samples: bool,
    /// Unless they are samples.
    scanner: Option<Scanner>,
    inventory: &'static Inventory,
    random: Random,
    budget: Budget,
    stacks: Stacks,
    classes: [ViewClass; CLASSES],
    unused_view: Option<&'static View>,
    /// Pages freed since the last attempt to reclaim.
    dead_pages: usize,
    /// What that attempt cost, as the number of freed pages that pay for it, and whether it failed.
    effort: usize,
    has_failed: bool,
    reclaims: usize,
}

// SAFETY: the cells of views, backings and stacks are reached only under the lock, or by the only thread.
unsafe impl Send for Views {}

impl Views {
    fn page(&self) -> usize {
        self.space.config.page
    }

    /// A damaged span is never used again.
    fn check_or_retire(&self, span: Span) -> Result<(), Violation> {
        span.check(self.space.config).inspect_err(|_| {
            if span.status().state == State::Live {
                span.record().note_free(0);
            }
            span.record().set(Status { state: State::Damaged, ..span.status() });
        })
    }
}

impl Trap {
    /// The inner `None` is for options that trap nothing, and the outer for lack of memory.
    pub(crate) fn if_wanted(space: &'static Space) -> Option<Option<&'static Self>> {
        if !space.config.settings.traps() {
            return Some(None);
        }
        let (settings, inventory) = (&space.config.settings, Inventory::new(space)?);
        let (samples, stacks) = (!settings.traps_all(), Stacks::new(space, Budget::for_stacks(settings))?);
        let store = stacks.store;
        let views = Views {
            space,
            samples,
            scanner: if samples { None } else { Some(Scanner::new(space)?) },
            inventory,
            random: space.random(),
            budget: Budget::new(settings),
            stacks,
            classes: Default::default(),
            unused_view: None,
            dead_pages: 0,
            effort: 0,
            has_failed: false,
            reclaims: 0,
        };
        Some(Some(space.keep(Self {
            space,
            inventory,
            views: Mutex::new(views),
            stacks: store,
            counters: Counters::default(),
        })?))
    }

    fn lock(&self) -> impl DerefMut<Target = Views> {
        let mut views = self.views.lock();
        views.notice_fork();
        views
    }

    /// Whether this is a signal handler, perhaps in `exit`, that would wait for good for the call that it interrupted.
    fn is_interrupting(&self) -> bool {
        self.views.is_locked() && link::is_single_threaded()
    }

    #[inline(never)]
    fn allocate_at(&self, request: Request, frame: Frame) -> Result<Option<usize>, Failure> {
        if self.is_interrupting() {
            self.count_missed(1);
            return Ok(None);
        }
        let (ledger, trace) = (&self.space.ledger, Trace::above(frame));
        let may_share = self.space.config.settings.traps_all() && !fork::may_be_libcs(request, &trace);
        ledger.charge(request.size)?;
        let mut views = self.lock();
        let outcome = views.allocate(request, may_share, &trace);
        self.counters.reclaims.store(views.reclaims, Relaxed);
        if let Ok(Some(_)) = outcome {
            ledger.note_peak();
            self.counters.trapped.store(self.counters.trapped.load(Relaxed) + 1, Relaxed);
            self.count_live(1, request.size as isize);
        } else {
            ledger.refund(request.size);
        }
        // A request that no heap could meet is no reason to warn.
        if outcome == Ok(None)
            && (request.size < 1 << 30 || Pages::could_map(request.size + request.align(), Access::ReadWrite))
        {
            self.count_missed(1);
        }
        Ok(outcome?)
    }

    fn count_live(&self, blocks: isize, bytes: isize) {
        for (count, change) in [(&self.counters.live_blocks, blocks), (&self.counters.live_bytes, bytes)] {
            count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
        }
    }

    /// Counts blocks that should have been trapped. A full budget is the normal state of sampling.
    fn count_missed(&self, blocks: usize) {
        let is_first = self.counters.missed.fetch_add(blocks, Relaxed) == 0 && blocks != 0;
        if is_first && self.space.config.settings.traps_all() {
            process::write_stderr(WARNING);
        }
    }

    /// Judges a pointer from the metadata alone. The caller holds the lock, or is the only thread.
    fn judge(&self, address: usize, claim: Claim) -> Result<Span, Violation> {
        // A reclaim may have dropped the view while this thread waited.
        let span = Span::find(self.space, address).ok_or(Violation::ForeignFree { pointer: address })?;
        match span.look_up() {
            Lookup::Live(block) if block.start == address => {
                Violation::check_claim(claim, block, span.status().kind, &self.space.config.settings)
                    .map(|()| span)
            }
            there => Err(Violation::of_bad_pointer(address, there)),
        }
    }

    #[inline(never)]
    fn free_at(&self, address: usize, claim: Claim, frame: Frame) -> Result<(), Violation> {
        if self.is_interrupting() {
            // The block is checked, and stays live.
            return self.judge(address, claim)?.check(self.space.config).map(|()| self.count_missed(1));
        }
        let trace = Trace::above(frame);
        let mut views = self.lock();
        let span = self.judge(address, claim)?;
        let size = span.status().size;
        self.count_live(-1, -(size as isize));
        views.check_or_retire(span)?;
        self.space.ledger.refund(size);
        if !views.vacate(span, &trace) {
            self.count_missed(1);
        }
        views.notice_fork();
        Ok(())
    }
}

impl Home for Trap {
    /// A block that cannot be trapped gets the default protections.
    #[inline(always)]
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<Option<usize>, Failure> {
        if self.space.config.settings.traps_all() || caller.is_sample {
            self.allocate_at(request, Frame::here())
        } else {
            Ok(None)
        }
    }

    #[inline(always)]
    fn free(&self, _: &mut Caller, _: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        self.free_at(address, claim, Frame::here())
    }

    /// A trapped block always moves, so that every stale pointer faults.
    fn try_resize(&self, _: Entry, address: usize, claim: Claim, _: Request) -> Result<Resize, Violation> {
        let _views = (!self.is_interrupting()).then(|| self.lock());
        let span = self.judge(address, claim)?;
        span.check(self.space.config).map(|()| Resize::MustMove { old_size: span.status().size })
    }

    #[inline]
    fn look_up(&self, _: Entry, address: usize) -> Lookup {
        Span::find(self.space, address).map_or(Lookup::Foreign, Span::look_up)
    }

    fn history(&self, address: usize) -> Option<History> {
        let span = Span::find(self.space, address).filter(|span| span.status().state != State::Vacant)?;
        let freed_at = match span.status().state {
            State::Live => None,
            State::Damaged if span.record().freed_at() == 0 => None,
            _ => Some(self.stacks.trace(span.record().freed_at())),
        };
        Some(History { made_at: self.stacks.trace(span.record().made_at()), freed_at })
    }

    fn forgive(&self, address: usize) -> bool {
        if self.is_interrupting() {
            return false;
        }
        let mut views = self.lock();
        Span::find(self.space, address).is_some_and(|span| views.forgive(span))
    }

    fn count(&self, stats: &mut Stats) {
        let counters = &self.counters;
        stats.add_live(counters.live_blocks.load(Relaxed), counters.live_bytes.load(Relaxed));
        [stats.trapped_blocks, stats.trap_misses, stats.trap_reclaims] =
            [&counters.trapped, &counters.missed, &counters.reclaims].map(|count| count.load(Relaxed));
    }

    fn trim(&self, _: &mut Caller) -> Result<bool, Violation> {
        if self.is_interrupting() {
            return Ok(false);
        }
        let _signals = self.inventory.defer_signals();
        Ok(self.lock().inventory.backings().fold(false, |any, backing| backing.release_if_empty() | any))
    }

    /// The freed blocks that stop faulting count as missed.
    fn give_up_addresses(&self, _: &mut Caller, _: usize) -> Result<usize, Violation> {
        if self.is_interrupting() {
            return Ok(0);
        }
        let before = self.space.mapped();
        let blocks = self.lock().drop_dead_views()?;
        self.count_missed(blocks);
        Ok(before.saturating_sub(self.space.mapped()))
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let config = self.space.config;
        if self.is_interrupting() {
            // The interrupted call may have a block half made.
            return self.count_missed(1);
        }
        let views = core::iter::successors(self.lock().inventory.newest_view.get(), |view| view.older);
        for span in views.flat_map(View::spans) {
            let views = self.lock();
            // A live block stays the program's, whose free then retires it.
            let is_live = span.status().state == State::Live;
            let outcome = if is_live { span.check(config) } else { views.check_or_retire(span) };
            drop(views);
            if let Err(violation) = outcome {
                found(violation);
            }
        }
        let next_damage = || {
            let _signals = self.inventory.defer_signals();
            self.lock()
                .inventory
                .backings()
                .find_map(|backing| backing.retire_damaged(|slot| config.first_nonzero(slot)))
        };
        while let Some(at) = next_damage() {
            found(Violation::StrayWrite { at });
        }
    }

    /// Also gives a child its own memory.
    fn hold_locks(&self, fork: Fork) {
        if fork == Fork::After { self.after_fork() } else { self.before_fork(fork) }
    }
}
