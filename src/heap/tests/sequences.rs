//! Random sequences of calls on a private heap, against a model.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` chooses another, and `PROPTEST_CASES` the number of sequences.

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed, TestRunner, contextualize_config};

use crate::heap::model::{Action, Misuse, Model};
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

fn misuse() -> impl Strategy<Value = Action> {
    (prop::sample::select(&Misuse::ALL[..]), any::<usize>(), 0..70_000usize)
        .prop_map(|(misuse, which, at)| Action::Misuse { misuse, which, at })
}

/// Runs `cases` sequences, each on a new heap. Most are short, and one in ten is long enough to fill sub-bags.
fn replay(options: Options, cases: u32, action: BoxedStrategy<Action>, check_empty: fn(&mut Model)) {
    let (rng_seed, max_shrink_iters) = (RngSeed::Fixed(1), 200);
    let runs = Runs { cases, rng_seed, max_shrink_iters, failure_persistence: None, ..Runs::default() };
    let of_length = |length| proptest::collection::vec(action.clone(), length);
    let sequence = prop_oneof![9 => of_length(1..30), 1 => of_length(30..400)];
    let outcome = TestRunner::new(contextualize_config(runs)).run(&sequence, |actions| {
        let mut model = Model::new(options);
        for action in actions {
            model.apply(action);
        }
        model.assert_sound();
        model.apply(Action::Free { which: 0, count: usize::MAX });
        model.assert_sound();
        model.apply(Action::Trim);
        check_empty(&mut model);
        Ok(())
    });
    outcome.unwrap();
}

/// For options under which a heap without blocks can give all its addresses back.
fn replay_and_empty(options: Options, cases: u32) {
    replay(options, cases, action().boxed(), |model| {
        model.apply(Action::Reclaim);
        let space = model.heap.space;
        assert_eq!((space.ledger.held(), space.ledger.idle(), space.mapped()), (0, 0, 0));
    });
}

fn replay_with_misuse(profile: Profile) {
    let action = prop_oneof![5 => action(), 1 => misuse()].boxed();
    replay(Options::new().profile(profile).abort(false), 30, action, |_| {});
}

#[test]
fn the_default_profile_follows_the_model() {
    replay_and_empty(Options::new(), 200);
    replay_with_misuse(Profile::Default);
}

#[test]
fn the_lean_profile_follows_the_model() {
    replay_and_empty(Options::new().profile(Profile::Lean), 60);
    replay_with_misuse(Profile::Lean);
}

#[test]
fn the_strict_profile_follows_the_model() {
    replay_and_empty(Options::new().profile(Profile::Strict), 60);
    replay_with_misuse(Profile::Strict);
}

#[test]
#[cfg(not(ravelin_without = "typed"))]
fn the_typed_profile_follows_the_model() {
    replay_with_misuse(Profile::Typed);
}

#[test]
#[cfg(not(ravelin_without = "trap"))]
fn the_trap_profile_follows_the_model() {
    replay_with_misuse(Profile::Trap);
}

#[test]
#[cfg(not(ravelin_without = "fuzz"))]
fn the_fuzz_profile_follows_the_model() {
    replay_with_misuse(Profile::Fuzz);
}

#[test]
fn guarded_samples_follow_the_model() {
    replay_and_empty(Options::new().guard_sample(20).guard_stock(32), 20);
}

#[test]
fn the_fallbacks_follow_the_model() {
    let options = Options::new().portable(true).guard_markers(false).guard_mappings(50);
    replay_and_empty(options.retain(0).quarantine(0).overprovision(30), 60);
}

#[test]
fn each_defence_can_be_switched_off() {
    replay_and_empty(Options::new().canary(false).delay(0), 30);
    replay_and_empty(Options::new().wipe(false).entropy(0).candidates(1), 30);
}
