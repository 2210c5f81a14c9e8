//! What a heap does when the system refuses a call, and how many calls it makes.

use std::vec::Vec;

use crate::block::{Claim, Kind, Request, Resize};
use crate::heap::Heap;
use crate::home::Caller;
use crate::options::{Options, Profile};
use crate::report::Failure;
use crate::secret::Mac;
use crate::stats::Stats;
use crate::sys::arch::Detected;
use crate::sys::lock::Mutex;
use crate::sys::os::mock::Call;
use crate::sys::os::process::SHARED_ENTROPY;

const FREE: Claim = Claim::unsized_of(Kind::Malloc);
const LARGE: usize = 3 << 20;

fn heap(options: Options) -> Option<&'static Heap> {
    Heap::new(options.seed(1).resolve())
}

fn stats(heap: &Heap) -> Stats {
    let mut stats = Stats::default();
    heap.count(&mut stats);
    stats
}

/// Allocates, shrinks, frees and trims, twice, and returns how many allocations failed.
fn exercise(heap: &Heap) -> usize {
    let (caller, mut failures) = (&mut Caller::with(None), 0);
    for _ in 0..2 {
        let mut blocks = Vec::new();
        for size in [24, 700, 20_000, 20_000, 300_000, LARGE] {
            match heap.allocate(caller, Request::malloc(size).zeroed()) {
                Ok(start) => blocks.push((start, size)),
                Err(Failure::OutOfMemory) => failures += 1,
                Err(other) => panic!("{other:?}"),
            }
        }
        for (start, size) in blocks {
            // SAFETY: the block is live, and this test's own.
            let bytes = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) };
            for byte in bytes.iter_mut().step_by(997) {
                assert_eq!(core::mem::replace(byte, 0xee), 0);
            }
            let outcome = heap.try_resize(start, FREE, Request::malloc(size - size / 8)).unwrap();
            assert!(outcome == Resize::Done || outcome == Resize::MustMove { old_size: size });
            heap.free(caller, start, FREE).unwrap();
        }
        heap.trim(caller).unwrap();
        heap.give_up_all(caller);
    }
    heap.verify(&mut |violation| panic!("{violation}"));
    assert_eq!(stats(heap).live_blocks, 0);
    failures
}

#[test]
fn any_one_call_on_pages_may_fail() {
    for options in [Options::new(), Options::new().guard_markers(false)] {
        for call in Call::ON_PAGES {
            let before = call.count();
            assert_eq!(exercise(heap(options).unwrap()), 0);
            for number in 0..(call.count() - before).min(40) {
                call.fail(number..number + 1);
                let failures = heap(options).map_or(1, exercise);
                assert!(
                    failures <= usize::from(matches!(call, Call::Map | Call::Protect)),
                    "{call:?} {number}"
                );
            }
            call.mend();
        }
    }
}

#[test]
fn a_heap_recovers_from_a_time_when_every_call_of_a_kind_fails() {
    for profile in [Profile::Default, Profile::Lean, Profile::Strict] {
        for call in Call::ON_PAGES.into_iter().chain([Call::Clock]) {
            let heap = heap(Options::new().profile(profile)).unwrap();
            call.fail_all();
            let failures = exercise(heap);
            assert!(failures == 0 || matches!(call, Call::Map | Call::Protect), "{profile:?} {call:?}");
            assert!(failures != 0 || call != Call::Map);
            call.mend();
            assert_eq!(exercise(heap), 0, "{profile:?} {call:?}");
        }
    }
}

#[test]
fn guards_that_the_system_refuses_are_counted() {
    let heap = heap(Options::new()).unwrap();
    let before = stats(heap).guards_skipped;
    Call::Mark.fail_all();
    Call::Protect.fail_all();
    assert!(heap.space.guards.map_between_guards(heap.config.page, heap.config.page).is_some());
    assert_eq!(stats(heap).guards_skipped, before + 2);
}

#[test]
fn a_warm_heap_makes_no_call_for_small_blocks() {
    let heap = heap(Options::new()).unwrap();
    let caller = &mut Caller::with(heap.slab.caches.for_new_thread());
    let mut calls_after_pairs = || {
        for _ in 0..20_000 {
            let start = heap.allocate(caller, Request::malloc(100)).unwrap();
            heap.free(caller, start, FREE).unwrap();
        }
        (Call::ON_PAGES.map(Call::count), [Call::Wait, Call::Wake, Call::Entropy].map(Call::count))
    };
    assert_eq!(calls_after_pairs(), calls_after_pairs());
}

#[test]
fn entropy_is_drawn_once_and_is_not_the_key_if_others_have_it() {
    exercise(Heap::new(Options::new().resolve()).unwrap());
    assert_eq!(Call::Entropy.count(), 1);
    Call::Entropy.fail_all();
    let cpu = Detected::new(false);
    assert_ne!(Mac::from_seed(cpu, 0).tag(cpu, [1, 2]), Mac::new(cpu, SHARED_ENTROPY).tag(cpu, [1, 2]));
}

#[test]
fn a_lock_excludes_even_if_no_thread_can_sleep() {
    let total = Mutex::new(0);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                Call::Wait.fail_all();
                for _ in 0..20_000 {
                    let mut total = total.lock();
                    *total = core::hint::black_box(*total) + 1;
                }
            });
        }
    });
    assert_eq!(total.into_inner(), 60_000);
}
