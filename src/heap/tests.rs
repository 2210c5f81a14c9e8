//! Random sequences of calls on a private heap, against a model.

#[cfg(not(loom))]
mod refusals;

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngAlgorithm, TestRng, TestRunner};

use super::model::{Action, Misuse, Model};
use crate::options::{Options, Profile};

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
        2 => Just(Action::NextInput),
    ]
}

fn replay(options: Options) {
    let runs = Runs { cases: 12, failure_persistence: None, max_shrink_iters: 200, ..Runs::default() };
    let mut runner = TestRunner::new_with_rng(runs, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&proptest::collection::vec(action(), 1..400), |actions| {
        let mut model = Model::new(options);
        let heap = model.heap;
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
fn each_misuse_is_reported_under_every_profile() {
    for profile in Profile::ALL {
        let mut model = Model::new(Options::new().profile(profile).abort(false));
        for (index, size) in [0, 1, 24, 700, 5000, 70_000, 2_000_000].into_iter().enumerate() {
            for misuse in Misuse::ALL {
                model.apply(Action::Allocate { size, align_log2: 3, zeroed: false, count: 1 });
                model.apply(Action::Misuse { misuse, which: 0, at: index * 997 });
                model.apply(Action::Free { which: 0, count: 1 });
            }
            model.assert_sound();
        }
    }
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
