//! What becomes of each common use of a dangling pointer.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

const PROGRAM: &str = "tests/programs/security/patterns.c";

fn attempt(pattern: &str, options: &str) -> Outcome {
    run(on_ravelin(compile(PROGRAM, &["-w"]), options).arg(pattern))
}

fn with_seeds(pattern: &str, count: usize) -> Vec<Outcome> {
    (1..=count).map(|seed| attempt(pattern, &format!("seed={seed}"))).collect()
}

fn wins(outcome: &Outcome) -> bool {
    outcome.status.code() == Some(10)
}

#[test]
fn each_pattern_works_on_the_systems_allocator() {
    for pattern in ["write", "write-later", "read", "read-later"] {
        assert!(wins(&run(Command::new(compile(PROGRAM, &["-w"])).arg(pattern))), "{pattern}");
    }
}

#[test]
fn a_prompt_write_always_misses_and_is_caught() {
    for outcome in with_seeds("write", 30) {
        outcome.assert_report("write after free").assert_says("offset 480\n");
    }
}

#[test]
fn a_pause_does_not_erase_the_evidence() {
    attempt("write-then-idle", "").assert_report("write after free").assert_says("offset 480\n");
}

#[test]
fn a_write_just_before_exit_needs_the_check_at_exit() {
    attempt("write-then-exit", "").assert_clean();
    attempt("write-then-exit", "verify_at_exit").assert_report("write after free");
}

#[test]
fn a_prompt_read_finds_zeroes_and_goes_unreported() {
    with_seeds("read", 30).iter().for_each(|outcome| _ = outcome.assert_clean());
    assert!(wins(&attempt("read", "wipe=off")));
}

const WITHOUT_OFFSETS: &str = "offset_reserve=0,min_offsets=1,class_steps=16,entropy=0,delay=0";

/// A victim may have the slot by then, and only its offset stands in the way.
#[test]
fn a_late_write_seldom_hits_and_may_be_caught() {
    let outcomes = with_seeds("write-later", 100);
    let hit = outcomes.iter().filter(|outcome| wins(outcome)).count();
    let caught = outcomes.iter().filter(|outcome| outcome.stderr.starts_with("ravelin: ")).count();
    let absorbed = outcomes.iter().filter(|outcome| outcome.status.success()).count();
    assert!(hit <= 15 && caught >= 10 && hit + caught + absorbed == 100, "{hit} {caught} {absorbed}");
    assert!(wins(&attempt("write-later", WITHOUT_OFFSETS)));
}

#[test]
fn a_late_read_seldom_finds_its_field_and_is_never_caught() {
    let (won, lost): (Vec<_>, Vec<_>) = with_seeds("read-later", 100).into_iter().partition(wins);
    lost.iter().for_each(|outcome| _ = outcome.assert_clean());
    assert!(won.len() <= 15, "{}", won.len());
    assert!(wins(&attempt("read-later", WITHOUT_OFFSETS)));
}
