//! Random sequences of calls on a private heap, against a model.

use std::collections::BTreeMap;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::block::{Block, Kind};
use crate::options::{Options, Profile};

#[derive(Clone, Debug)]
enum Action {
    Allocate { size: usize, align_log2: u32, zeroed: bool, count: usize },
    Resize { which: usize, size: usize },
    Free { which: usize, count: usize },
    Trim,
    Reclaim,
    ChangeThread,
}

fn size() -> impl Strategy<Value = usize> {
    prop_oneof![20 => 0..200usize, 8 => 0..5000usize, 2 => 0..100_000usize, 1 => 0..2_500_000usize]
}

fn action() -> impl Strategy<Value = Action> {
    let align_log2 = prop_oneof![8 => 0..5u32, 1 => 5..22u32];
    prop_oneof![
        40 => (size(), align_log2, any::<bool>(), 1..200usize)
            .prop_map(|(size, align_log2, zeroed, count)| Action::Allocate { size, align_log2, zeroed, count }),
        30 => (any::<usize>(), size()).prop_map(|(which, size)| Action::Resize { which, size }),
        30 => (any::<usize>(), 1..200usize).prop_map(|(which, count)| Action::Free { which, count }),
        1 => Just(Action::Trim),
        1 => Just(Action::Reclaim),
        1 => Just(Action::ChangeThread),
    ]
}

struct Model {
    heap: &'static Heap,
    cache: Option<&'static mut Cache>,
    /// Each block's size, alignment and the byte that fills it.
    blocks: BTreeMap<usize, (usize, usize, u8)>,
}

fn contents(start: usize, size: usize) -> &'static mut [u8] {
    // SAFETY: the model passes only its live blocks, one at a time.
    unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) }
}

fn is_filled(start: usize, size: usize, byte: u8) -> bool {
    *contents(start, size) == *std::vec![byte; size]
}

impl Model {
    fn allocate(&mut self, request: Request) -> usize {
        let (heap, cpu) = (self.heap, self.heap.config.cpu);
        let quick = self
            .cache
            .as_mut()
            .and_then(|cache| cache.allocate_plain(cpu, request).or_else(|| cache.allocate(cpu, request)));
        quick.unwrap_or_else(|| heap.allocate(self.cache.as_deref_mut(), request).unwrap())
    }

    fn free(&mut self, start: usize, claim: Claim) {
        let (heap, cpu) = (self.heap, self.heap.config.cpu);
        let quick = self
            .cache
            .as_mut()
            .and_then(|cache| cache.free_plain(cpu, start, claim).or_else(|| cache.free(cpu, start, claim)));
        quick.unwrap_or_else(|| heap.free(self.cache.as_deref_mut(), start, claim).unwrap());
        assert!(!matches!(heap.sight(start), Sighting::Live(_)));
    }

    fn adopt(&mut self, start: usize, size: usize, align: usize) {
        assert_eq!(start % align, 0);
        assert_eq!(self.heap.sight(start), Sighting::Live(Block { start, size }));
        let before = self.blocks.range(..=start + size).next_back();
        assert!(before.is_none_or(|(other, (size, ..))| other + size < start), "overlap at {start:#x}");
        let byte = (start >> 4) as u8 | 1;
        contents(start, size).fill(byte);
        self.blocks.insert(start, (size, align, byte));
    }

    fn pick(&mut self, which: usize) -> Option<(usize, usize, usize, u8)> {
        let start = *self.blocks.keys().nth(which.checked_rem(self.blocks.len())?)?;
        let (size, align, byte) = self.blocks.remove(&start)?;
        assert!(is_filled(start, size, byte));
        Some((start, size, align, byte))
    }

    fn resize(&mut self, which: usize, size: usize) {
        let Some((mut start, old_size, align, byte)) = self.pick(which) else { return };
        let (claim, request) =
            (Claim::sized(Kind::Rust, old_size, align), Request::new(Kind::Rust, size, align));
        if self.heap.try_resize(start, claim, request).unwrap() != Resize::Done {
            let moved = self.allocate(request.growing());
            // SAFETY: both blocks are the model's.
            unsafe { self.heap.transfer(start, moved, size.min(old_size)) };
            self.free(start, claim);
            start = moved;
        }
        assert!(is_filled(start, size.min(old_size), byte));
        self.adopt(start, size, align);
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Allocate { size, align_log2, zeroed, count } => {
                let request = Request::new(Kind::Rust, size, 1 << align_log2);
                for _ in 0..count.min(1 + 100_000 / (size + (1 << align_log2))) {
                    let start = self.allocate(if zeroed { request.zeroed() } else { request });
                    assert!(!(zeroed || self.heap.config.settings.wipe) || is_filled(start, size, 0));
                    self.adopt(start, size, 1 << align_log2);
                }
            }
            Action::Resize { which, size } => self.resize(which, size),
            Action::Free { which, count } => {
                for _ in 0..count {
                    let Some((start, size, align, _)) = self.pick(which) else { break };
                    self.free(start, Claim::sized(Kind::Rust, size, align));
                }
            }
            Action::Trim => _ = self.heap.trim(self.cache.as_deref_mut()).unwrap(),
            Action::Reclaim => self.heap.reclaim(self.cache.as_deref_mut()).unwrap(),
            Action::ChangeThread => match self.cache.take() {
                Some(cache) => self.heap.caches.detach(cache),
                None => self.cache = self.heap.caches.attach(),
            },
        }
    }

    fn assert_sound(&self) {
        self.heap.verify(&mut |violation| panic!("{violation}"));
        let in_slots =
            self.heap.config.classes.all().iter().map(|class| self.heap.caches.bags.count_live(class));
        let counts: Vec<_> = in_slots.chain([self.heap.large.count_live()]).collect();
        assert_eq!(counts.iter().map(|count| count.0).sum::<usize>(), self.blocks.len());
        assert_eq!(
            counts.iter().map(|count| count.1).sum::<usize>(),
            self.blocks.values().map(|block| block.0).sum::<usize>()
        );
    }
}

fn replay(options: Options) {
    let runs = Runs { cases: 12, failure_persistence: None, max_shrink_iters: 200, ..Runs::default() };
    let mut runner = TestRunner::new_with_rng(runs, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&proptest::collection::vec(action(), 1..400), |actions| {
        let heap = Heap::new(options.seed(1).resolve()).unwrap();
        let mut model = Model { heap, cache: heap.caches.attach(), blocks: BTreeMap::new() };
        actions.into_iter().for_each(|action| model.apply(action));
        model.assert_sound();
        model.apply(Action::Free { which: 0, count: usize::MAX });
        model.assert_sound();
        model.apply(Action::Reclaim);
        assert_eq!((heap.space.ledger.held(), heap.space.ledger.idle(), heap.space.mapped()), (0, 0, 0));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn the_default_profile_follows_the_model() {
    replay(Options::new());
}

#[test]
fn the_lean_profile_follows_the_model() {
    replay(Options::new().profile(Profile::Lean));
}

#[test]
fn the_strict_profile_follows_the_model() {
    replay(Options::new().profile(Profile::Strict));
}

#[test]
fn the_fallbacks_follow_the_model() {
    replay(
        Options::new()
            .portable(true)
            .guard_markers(false)
            .guard_mappings(50)
            .retain(0)
            .quarantine(0)
            .overprovision(30),
    );
}

#[test]
fn each_defence_can_be_switched_off() {
    replay(Options::new().canary(false).delay(0));
    replay(Options::new().wipe(false).entropy(0).candidates(1));
}
