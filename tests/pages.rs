//! Where pages lie, what they cost the kernel, and what a block inherits with them.

use std::collections::HashSet;

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

const PROFILES: &[&str] = &["", "profile=lean", "profile=strict", "profile=typed"];
const PAST_THE_BUDGET: &[&str] = &["guard_mappings=0", "guard_mappings=0,guard_markers=off"];

fn attempt(case: &str, options: &str) -> Outcome {
    run(on_ravelin(compile("tests/programs/compat/pages.c", &[]), options).arg(case))
}

fn holds(case: &str, option_sets: &[&str]) {
    for options in option_sets {
        attempt(case, options).assert_clean();
    }
}

#[test]
fn a_new_block_is_zero_whatever_advice_does() {
    let modes =
        ["profile=trap", "profile=trap,guard_markers=off", "profile=fuzz", "guard_sample=1", "wipe=off"];
    for case in ["advice_is_ignored_from_the_start", "advice_is_ignored_later", "short_purges_are_ignored"] {
        holds(case, &[PROFILES, PAST_THE_BUDGET, &modes].concat());
    }
}

#[test]
fn a_page_aligned_block_leaves_no_mark_and_is_freed_without_a_fault() {
    holds("marks_are_not_inherited", &[PROFILES, PAST_THE_BUDGET, &["quarantine=0"]].concat());
    holds("emptied_blocks_can_be_used_and_freed", &[PROFILES, PAST_THE_BUDGET].concat());
}

#[test]
fn trimmed_memory_is_not_collapsed_again_or_left_in_huge_pages() {
    holds("trimmed_memory_stays_away", PROFILES);
}

#[test]
fn regions_lie_far_apart_and_anew_in_each_process() {
    const RUNS: usize = 24;
    let distances = |_| attempt("distances", "").assert_clean().stdout.lines().flat_map(str::parse).collect();
    let runs: Vec<Vec<i64>> = (0..RUNS).map(distances).collect();
    for pair in 0..5 {
        let mebibytes: Vec<i64> = runs.iter().map(|run| run[pair]).collect();
        assert!(HashSet::<&i64>::from_iter(&mebibytes).len() >= RUNS - 1, "{mebibytes:?}");
        // An address space of 39 bits has room for this much.
        assert!(mebibytes.iter().max().unwrap() - mebibytes.iter().min().unwrap() > 1 << 16, "{mebibytes:?}");
    }
}

#[test]
fn mappings_stay_within_the_budget_whatever_is_freed_shrunk_or_grown() {
    let options = ["guard_mappings=1000", "guard_mappings=1000,guard_markers=off,quarantine=0"];
    holds("mappings_stay_within_the_budget", &options);
    holds("a_growing_heap_leaves_no_seams", PAST_THE_BUDGET);
}

#[test]
fn past_the_budget_freed_blocks_still_fault_and_stay_warm() {
    holds("churn_takes_no_faults", &[PAST_THE_BUDGET, &[""]].concat());
}

#[test]
fn without_guards_spills_and_underflows_are_still_dealt_with() {
    holds("spills_reach_no_new_block", &["guard_mappings=0,guard_markers=off,quarantine=0"]);
    attempt("writes_before_an_aligned_block", PAST_THE_BUDGET[1]).assert_report("heap underflow");
}

#[test]
fn any_write_to_the_eight_bytes_before_a_large_block_is_stopped() {
    holds("no_write_before_a_large_block_passes", &[PROFILES, PAST_THE_BUDGET].concat());
}

#[test]
fn verify_passes_over_a_large_block_that_the_program_has_closed() {
    for options in ["verify_at_exit=on", "verify_at_exit=on,guard_mappings=0"] {
        attempt("overflows_behind_closed_blocks", options).assert_report("heap overflow");
    }
    attempt("rests_with_closed_blocks", "background=on").assert_report("heap overflow");
}

#[test]
fn commit_charge_and_addresses_follow_the_blocks() {
    holds("the_commit_charge_follows_the_blocks", PROFILES);
    holds("grown_buffers_take_addresses_in_proportion", &[""]);
    holds("a_huge_block_grows_where_it_is", &["", "profile=strict"]);
}

#[test]
fn idle_memory_of_one_home_makes_way_for_the_other() {
    holds("one_home_makes_way_for_the_other", &["retain=8m", "profile=lean,retain=8m"]);
}

#[test]
fn slots_that_are_barely_used_stay_small() {
    holds("barely_used_slots_stay_small", &["", "profile=lean"]);
}
