//! Turns a fault on the heap into a report.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::announce::announce;
use super::{hook, started};
use crate::block::Lookup;
use crate::heap::Heap;
use crate::report::{Noticed, Stack, Target, Touch, Violation};
use crate::space::Owner;
use crate::sys::arch::frame::Frame;
use crate::sys::arch::tags;
use crate::sys::lock;
use crate::sys::os::fault::{self, Handlers};
use crate::sys::os::{Fault, Judge, module, process, stack, tagging};
use crate::sys::pages::{Pages, align_down};
use crate::unwind::Trace;

struct Explainer;

/// Call after each slow allocation and before each slow free, with its block.
#[inline(always)]
pub(super) fn watch(heap: &Heap, address: usize, is_free: bool) {
    let settings = &heap.config.settings;
    if settings.explain_faults || tagging::is_on() || settings.traps() || settings.guards_samples() {
        keep_watch(heap, address, is_free);
    }
}

/// The program may have installed its own handler by now, so each page that has just come to fault is a
/// reason to look. Nothing is installed before that is of use: see [`is_too_early`].
#[inline(never)]
fn keep_watch(heap: &Heap, address: usize, is_free: bool) {
    let owner = heap.space.map.entry(address).owner();
    let is_due = if Handlers::<Explainer>::were_installed() {
        let starts_to_fault =
            owner == Owner::GUARDED || tagging::is_on() || is_free && owner.catches_by_faults();
        owner == Owner::Large || starts_to_fault && is_worth_a_look(heap)
    } else {
        owner == Owner::Large || !is_too_early(is_free)
    };
    if is_due {
        Handlers::<Explainer>::step_in_front();
    }
}

/// A look is a system call, and would add a sixth to the cost of a trapped block. Programs install their
/// handlers early, so later calls share one.
fn is_worth_a_look(heap: &Heap) -> bool {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let (calls, settings) = (CALLS.fetch_add(1, Relaxed), &heap.config.settings);
    let (early, sharing) = if settings.traps_all() || settings.guards_all() || tagging::is_on() {
        (1 << 15, 64)
    } else {
        (64, 16)
    };
    calls < early || calls.is_multiple_of(sharing)
}

/// Rust's runtime reports stack overflows only if it finds no handler at its start. Before it looks,
/// libraries' constructors allocate, and libc allocates and frees to tell it where the stack is.
fn is_too_early(is_free: bool) -> bool {
    const START_UP_ALLOCATIONS: usize = 32;
    static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
    if IS_BEFORE_MAIN.load(Relaxed) {
        return true;
    }
    let trace = Trace::above(Frame::here());
    let program = module::containing(fault::entry_point()).map_or(0..0, |program| program.range());
    let may_be_constructor = !is_free && !trace.frames().any(|pc| program.contains(&pc));
    may_be_constructor && ALLOCATIONS.fetch_add(1, Relaxed) < START_UP_ALLOCATIONS
        || trace.frames().any(fault::is_in_stack_query)
}

static IS_BEFORE_MAIN: AtomicBool = AtomicBool::new(false);

/// For a constructor of this crate's, whose allocations [`is_too_early`] would take for the program's.
pub(crate) fn before_main<R>(work: impl FnOnce() -> R) -> R {
    IS_BEFORE_MAIN.store(true, Relaxed);
    let result = work();
    IS_BEFORE_MAIN.store(false, Relaxed);
    result
}

/// For a harness whose allocations never come through [`watch`].
pub(crate) fn watch_faults() {
    Handlers::<Explainer>::step_in_front();
}

pub(super) fn stop_watching() {
    Handlers::<Explainer>::step_aside();
}

fn may_fault(heap: &Heap, address: usize) -> bool {
    let entry = heap.space.map.entry(address);
    match entry.owner() {
        Owner::Nobody => false,
        Owner::Slab => heap.config.classes.get(entry.class()).is_closed(),
        _ => true,
    }
}

/// Nothing if the heap did not make `address` fault. A program may protect its own blocks.
fn target_at(heap: &Heap, address: usize) -> Option<Target> {
    may_fault(heap, address).then_some(())?;
    if heap.space.map.entry(address).owner() == Owner::Guard {
        return Some(Target::Guard);
    }
    let page = heap.config.page;
    let live_at = |address| match heap.look_up(address) {
        Lookup::Live(block) => Some(block),
        _ => None,
    };
    // Running off a live block's page often lands on the page of a freed one.
    let overrun =
        live_at(align_down(address, page) - 1).filter(|block| block.end() <= address && address % page < 64);
    match heap.look_up(address) {
        Lookup::Live(block) => {
            let pages = Pages::around(block.start, block.end(), page);
            (block.size == 0 || address < pages.start || address >= pages.end)
                .then_some(Target::Beside(block))
        }
        Lookup::Freed(block) => {
            Some(overrun.filter(|_| address < block.start).map_or(Target::Freed(block), Target::Beside))
        }
        _ => Some(overrun.map_or(Target::Guard, Target::Beside)),
    }
}

impl Judge for Explainer {
    /// A signal stack may have a few pages only, so all but a look at the map happens on another.
    fn resolves(fault: &Fault) -> bool {
        let is_concerned = |heap: &&Heap| fault.is_wrong_tag || may_fault(heap, address_of(fault));
        let Some(heap) = started().filter(is_concerned) else { return false };
        let mut verdict = Verdict::PassOn;
        stack::with_room(&mut || verdict = explain(heap, fault));
        match verdict {
            Verdict::Abort => process::abort(),
            Verdict::Resume => true,
            Verdict::PassOn => false,
        }
    }
}

fn address_of(fault: &Fault) -> usize {
    if tagging::is_on() { tags::split(fault.address).0 } else { fault.address }
}

enum Verdict {
    Abort,
    Resume,
    PassOn,
}

/// A fault on a trapped or guarded block is a heap bug like any other. Every other fault would have happened
/// without this handler, and takes its course after the explanation.
#[inline(never)]
fn explain(heap: &Heap, fault: &Fault) -> Verdict {
    /// A program's handler may chain back to this one.
    static EXPLAINED: AtomicUsize = AtomicUsize::new(0);
    let address = address_of(fault);
    // A wrong tag implies the first test, which lets a build for a CPU without tags drop those arms.
    let target = match tagging::is_on() && fault.is_wrong_tag {
        true if address == 0 => Some(Target::Unknown),
        true => heap.target_of_wrong_tag(fault.address),
        false => target_at(heap, address),
    };
    let Some(target) = target else { return Verdict::PassOn };
    let is_caught = fault.is_wrong_tag || heap.space.map.entry(address).owner().catches_by_faults();
    let aborts = is_caught && heap.config.settings.abort;
    if EXPLAINED.swap(address, Relaxed) != address || aborts || target == Target::Unknown {
        let violation = Violation::Faulted(Touch { at: address, is_write: fault.is_write, target });
        let tell = || announce(&violation, Noticed::AtTheAccess, &Stack::of_fault(fault.frame), aborts);
        // A late fault may arrive inside the allocator, which a hook that allocates would enter again.
        let is_inside = target == Target::Unknown && (fault.was_unchecked || lock::may_hold_any());
        if is_inside { hook::without(tell) } else { tell() }
    }
    if aborts {
        Verdict::Abort
    } else if target == Target::Unknown || !fault.is_wrong_tag && heap.forgive(address) {
        Verdict::Resume
    } else {
        Verdict::PassOn
    }
}
