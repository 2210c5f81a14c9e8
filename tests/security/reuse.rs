//! Where freed memory waits, what it costs meanwhile, and who can have it next.

use std::collections::HashSet;

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

const PROGRAM: &str = "tests/programs/security/reuse.c";

fn attempt(case: &str, options: &str) -> Outcome {
    // Call sites keep their addresses from run to run, so that a seed alone decides their buckets.
    run(on_ravelin(compile(PROGRAM, &["-w", "-no-pie"]), options).arg(case))
}

fn numbers_of(outcome: &Outcome) -> Vec<i64> {
    outcome.assert_clean().stdout.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn figures(case: &str, options: &str) -> Vec<i64> {
    numbers_of(&attempt(case, options))
}

#[test]
fn churned_large_blocks_come_back_wiped_after_a_delay_and_fault_meanwhile() {
    for options in ["", "profile=lean"] {
        let [reused, soonest] = figures("churn", options)[..] else { panic!() };
        assert!(reused > 60 && soonest >= 1, "{options}: {reused} {soonest}");
    }
    for options in ["profile=strict", "warm_mappings=off"] {
        assert_eq!(figures("churn", options)[0], 0, "{options}");
    }
}

#[test]
fn a_program_may_protect_its_blocks_and_free_a_large_one_so() {
    attempt("keep_protected", "").assert_clean();
    attempt("free_protected", "").assert_clean();
}

#[test]
fn growing_over_a_damaged_padding_reports_it() {
    attempt("overflow_then_grow", "").assert_report("heap overflow").assert_says("realloc()");
}

#[test]
fn untouched_pages_stay_without_memory() {
    for options in ["", "profile=lean", "profile=strict", "profile=typed"] {
        let growth = figures("barely_touch", options)[0];
        assert!(growth < 8 << 10, "{options}: {growth} KiB");
    }
}

#[test]
fn what_is_kept_for_the_next_peak_is_the_kernels_to_take() {
    // What is kept fades within seconds, so a stall of the machine must not count as time.
    let timeless = compile(PROGRAM, &["-w", "-rdynamic", "-DWITHOUT_CLOCK"]);
    let rested = run(on_ravelin(timeless, "retain=16m").arg("rest"));
    let [firm, offered] = numbers_of(&rested)[..] else { panic!() };
    assert!(firm < 40 << 10 && offered > 40 << 10, "{firm} {offered}");
    assert!(figures("rest_after_big_buffers", "retain=16m")[0] < 24 << 10);
    attempt("write_while_resting", "retain=16m").assert_report("write after free");
}

#[test]
fn threads_that_wait_hold_little() {
    for options in ["", "profile=lean", "portable"] {
        let each = figures("pool", options)[0];
        assert!(each < 200, "{options}: {each} KiB");
    }
}

#[test]
fn call_sites_share_addresses_only_within_a_bucket_that_the_key_chooses() {
    assert_eq!(figures("spray", "buckets=1"), [0; 20]);
    for (options, buckets) in [("buckets=4", 4), ("profile=strict", 8), ("buckets=16,portable", 16)] {
        let groupings: HashSet<_> =
            (1..=6).map(|seed| figures("spray", &format!("{options},seed={seed}"))).collect();
        let groups: Vec<_> = groupings.iter().map(|sites| HashSet::<&i64>::from_iter(sites).len()).collect();
        assert!(
            groups.len() == 6 && groups.iter().all(|count| (3..=buckets).contains(count)),
            "{groupings:?}"
        );
    }
}

#[test]
fn the_patrol_reaches_a_bucket_that_no_longer_allocates() {
    for seed in 1..=10 {
        attempt("write_then_allocate_elsewhere", &format!("profile=strict,seed={seed}"))
            .assert_report("write after free");
    }
}

#[test]
fn strict_has_a_guard_every_64_kib() {
    assert!((64..72).contains(&figures("guard_distance", "profile=strict")[0]));
    assert!(figures("guard_distance", "seed=1")[0] > 500);
}
