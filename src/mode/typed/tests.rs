//! Random calls on a private heap, against the rule that no byte ever changes its thread or context.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed, TestRunner, contextualize_config};

use super::*;
use crate::block::{Claim, Context, Kind};
use crate::heap::Heap;
use crate::home::slab::bag::Spot;
use crate::home::slab::quick::in_any_shape as quick;
use crate::options::{Options, Profile};

const CLAIM: Claim = Claim::unsized_of(Kind::Malloc);

/// Two threads, and a third that has no cache.
struct Rig {
    heap: &'static Heap,
    caches: [Option<Cache>; 3],
}

impl Rig {
    fn new(options: Options) -> Self {
        let heap = Heap::new(options.profile(Profile::Typed).seed(1).resolve()).unwrap();
        let typed = heap.modes.typed.unwrap();
        Self { heap, caches: [typed.attach(), typed.attach(), None] }
    }

    fn bins(&self, thread: usize, context: Context) -> Option<OwnBins> {
        // SAFETY: each result is used for one call.
        unsafe { OwnBins::of(self.caches[thread]?, context) }
    }

    fn try_allocate(&mut self, thread: usize, token: u64, size: usize) -> Result<usize, Failure> {
        let (context, request) = (Context::of_token(token), Request::malloc(size));
        let quick = self.bins(thread, context).and_then(|bins| quick::allocate(bins, request));
        quick.map_or_else(
            || self.heap.allocate(&mut Caller { context, ..Caller::with(self.caches[thread]) }, request),
            Ok,
        )
    }

    fn allocate(&mut self, thread: usize, token: u64, size: usize) -> usize {
        self.try_allocate(thread, token, size).unwrap()
    }

    fn free(&mut self, thread: usize, address: usize) {
        let quick = self.bins(thread, Context::UNKNOWN).and_then(|bins| quick::free(bins, address, CLAIM));
        quick.unwrap_or_else(|| {
            self.heap.free(&mut Caller::with(self.caches[thread]), address, CLAIM).unwrap()
        });
    }

    fn slot(&self, address: usize) -> usize {
        Spot::at(self.heap.space, address).and_then(Spot::slot).unwrap().start()
    }

    /// The slots of `count` blocks, each allocated by thread 0 and then freed by `freer`.
    fn cycle(&mut self, token: u64, size: usize, count: usize, freer: usize) -> Vec<usize> {
        let one = |_| {
            let block = self.allocate(0, token, size);
            self.free(freer, block);
            self.slot(block)
        };
        (0..count).map(one).collect()
    }

    fn counts(&self) -> [usize; 3] {
        self.heap.modes.typed.unwrap().counts()
    }
}

/// The fewest allocations that ever lay between two uses of one slot.
fn least_gap(slots: &[usize]) -> Option<usize> {
    let mut last = HashMap::new();
    slots.iter().enumerate().filter_map(|(now, slot)| Some(now - last.insert(slot, now)? - 1)).min()
}

fn distinct(slots: &[usize]) -> usize {
    slots.iter().collect::<HashSet<_>>().len()
}

#[derive(Clone, Debug)]
enum Action {
    Allocate { thread: usize, token: u64, size: usize, count: usize },
    Free { thread: usize, which: usize, count: usize },
    Trim { thread: usize },
}

fn action() -> impl Strategy<Value = Action> {
    let size = prop::sample::select(&[0, 24, 24, 100, 700, 5000, 70_000][..]);
    let count = || prop_oneof![1..4usize, 1..300usize];
    prop_oneof![
        20 => (0..3usize, 0..4u64, size, count())
            .prop_map(|(thread, token, size, count)| Action::Allocate { thread, token, size, count }),
        25 => (0..3usize, any::<usize>(), count()).prop_map(|(thread, which, count)| Action::Free { thread, which, count }),
        1 => (0..3usize).prop_map(|thread| Action::Trim { thread }),
    ]
}

fn replay(options: Options) {
    let (rng_seed, max_shrink_iters) = (RngSeed::Fixed(1), 200);
    let runs = Runs { cases: 40, rng_seed, max_shrink_iters, failure_persistence: None, ..Runs::default() };
    let of_length = |length| proptest::collection::vec(action(), length);
    let sequence = prop_oneof![9 => of_length(1..60), 1 => of_length(300..900)];
    let full_bins = core::cell::Cell::new(0);
    let outcome = TestRunner::new(contextualize_config(runs)).run(&sequence, |actions| {
        let mut rig = Rig::new(options);
        let (mut users, mut live) = (HashMap::new(), BTreeMap::new());
        for action in actions {
            match action {
                Action::Allocate { thread, token, size, count } => {
                    for _ in 0..count.min(1 + 200_000 / (size + 1)) {
                        let block = rig.allocate(thread, token, size);
                        assert_eq!(*users.entry(rig.slot(block)).or_insert((thread, token)), (thread, token));
                        assert_eq!(live.insert(rig.slot(block), block), None);
                        // SAFETY: the block has this size.
                        unsafe { (block as *mut u8).write_bytes(7, size) };
                    }
                }
                Action::Free { thread, which, count } => {
                    let doomed = live.keys().skip(which % (live.len() + 1)).take(count).copied();
                    for slot in doomed.collect::<Vec<_>>() {
                        rig.free(thread, live.remove(&slot).unwrap());
                    }
                }
                Action::Trim { thread } => _ = rig.heap.trim(&mut Caller::with(rig.caches[thread])).unwrap(),
            }
        }
        rig.heap.verify(&mut |violation| panic!("{violation}"));
        full_bins.set(full_bins.get() + rig.counts()[1]);
        Ok(())
    });
    outcome.unwrap();
    assert!(full_bins.get() > 0);
}

#[test]
fn no_slot_changes_its_thread_or_context() {
    replay(Options::new());
    replay(Options::new().small_pool_blocks(0).retain(0).overprovision(30).portable(true));
    replay(Options::new().small_pool_blocks(40).delay(0).entropy(0).candidates(1).wipe(false));
}

#[test]
fn a_first_block_is_never_reused() {
    let slots = Rig::new(Options::new()).cycle(1, 24, 20_000, 0);
    assert!(!slots[1..].contains(&slots[0]));
}

#[test]
fn a_small_pool_has_a_delay_of_two_and_four_candidates() {
    let mut rig = Rig::new(Options::new());
    let slots = rig.cycle(1, 24, 250, 1);
    assert_eq!((least_gap(&slots), distinct(&slots[1..]), rig.counts()), (Some(2), 2 + 4, [1, 0, 0]));
    // Each of the four candidates follows each slot at some time.
    let after_one: Vec<_> = slots.windows(2).filter(|pair| pair[0] == slots[1]).map(|pair| pair[1]).collect();
    assert!(distinct(&after_one) >= 4);
}

#[test]
fn a_full_bin_has_its_class_s_delay_whichever_thread_frees() {
    for freer in 0..3 {
        let mut rig = Rig::new(Options::new().small_pool_blocks(0));
        let slots = rig.cycle(1, 24, 50_000, freer);
        assert!(least_gap(&slots).is_some_and(|gap| gap >= rig.heap.config.settings.delay));
        assert!((64..600).contains(&distinct(&slots)), "{} slots", distinct(&slots));
    }
}

#[test]
fn first_blocks_are_spread_as_widely_as_any() {
    let mut rig = Rig::new(Options::new());
    let blocks: Vec<_> = (0..2000).map(|token| rig.allocate(0, token, 24)).collect();
    let mut steps = HashMap::new();
    for pair in blocks.windows(2) {
        *steps.entry(pair[1].wrapping_sub(pair[0])).or_insert(0) += 1;
    }
    assert!(steps.values().all(|&count| count < 40));
}

#[test]
fn an_exited_thread_s_bins_pass_to_a_later_one() {
    let mut rig = Rig::new(Options::new());
    let before = [rig.cycle(1, 24, 5000, 0), rig.cycle(2, 24, 150, 0)];
    let typed = rig.heap.modes.typed.unwrap();
    // SAFETY: the cache is replaced next.
    unsafe { typed.detach(rig.caches[0].unwrap()) };
    rig.caches[0] = typed.attach();
    for (token, before) in (1..).zip(before) {
        assert!(rig.cycle(token, 24, 50, 0).iter().any(|slot| before.contains(slot)));
    }
    assert_eq!(rig.counts(), [2, 1, 0]);
}

#[test]
fn contexts_past_the_limit_share_bins_only_with_each_other() {
    let mut rig = Rig::new(Options::new().context_limit(10));
    let early: HashSet<_> = (0..10).flat_map(|token| rig.cycle(token, 24, 20, 0)).collect();
    assert_eq!(rig.counts(), [10, 0, 0]);
    let late: Vec<_> = (10..20_010).flat_map(|token| rig.cycle(token, 24, 1, 0)).collect();
    assert_eq!(rig.counts(), [10 + 256, 0, 20_000]);
    assert!(distinct(&late) < 2000 && !late.iter().any(|slot| early.contains(slot)));
}

#[test]
fn a_write_after_free_is_found_at_every_stage_by_other_contexts_work() {
    for (uses, freer) in [(1, 0), (10, 0), (10, 1), (3000, 0), (3000, 1)] {
        let mut rig = Rig::new(Options::new());
        let slot = *rig.cycle(1, 24, uses, freer).last().unwrap();
        // SAFETY: the slot is free and mapped.
        unsafe { (slot as *mut u8).write(1) };
        let thread = if uses == 3000 { freer } else { 0 };
        let mut work = || {
            let block = rig.try_allocate(thread, 2, 100)?;
            Ok(rig.heap.free(&mut Caller::with(rig.caches[thread]), block, CLAIM)?)
        };
        let found: Option<Failure> = (0..1_000_000).find_map(|_| work().err());
        assert!(
            matches!(found, Some(Failure::Violation(Violation::WriteAfterFree { .. }))),
            "{uses} {freer}"
        );
        assert!(!rig.cycle(1, 24, 2000, freer).contains(&slot));
    }
}

#[test]
fn a_thread_whose_exit_cannot_be_watched_gets_no_cache() {
    // The process's heap makes the key that watches exits.
    crate::global::heap().unwrap();
    let typed = Rig::new(Options::new()).heap.modes.typed.unwrap();
    for is_refused in [false, true] {
        let has_cache = move || {
            crate::sys::os::mock::Call::WatchExit.fail(0..usize::from(is_refused));
            typed.cache_for_this_thread(true).is_some()
        };
        assert_eq!(std::thread::spawn(has_cache).join().unwrap(), !is_refused);
    }
}
