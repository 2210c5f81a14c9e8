//! `profile=fuzz` in a real process. `tests/suites/fuzz.sh` puts real fuzzers on top.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, release_file, run};

const SIGSEGV: i32 = 11;

fn inputs(options: &str, inputs: &str) -> Outcome {
    let library = release_file("libravelin.so");
    let folder = library.parent().unwrap().display();
    let flags = [&format!("-L{folder}"), &format!("-Wl,-rpath,{folder}"), "-lravelin"];
    let mut command = Command::new(compile("tests/programs/fuzz_inputs.c", &flags));
    run(command.env_remove("LD_LIBRARY_PATH").env("RAVELIN_OPTIONS", options).args(inputs.split(' ')))
}

#[test]
fn the_input_that_did_the_damage_is_the_one_that_aborts() {
    for (culprit, bug) in [
        ("overflow-kept", "heap overflow"),
        ("stale-realloc", "write after free"),
        ("stale-in-thread", "write after free"),
    ] {
        let outcome = inputs("", &format!("lazy churn {culprit} churn"));
        outcome.assert_report(bug).assert_says("noticed in the check after the input");
        assert_eq!(outcome.stdout, format!("lazy=0 churn=0 {culprit}"));
    }
    inputs("", "stale-big").assert_signal(SIGSEGV);
}

#[test]
fn a_fault_on_a_freed_block_can_be_explained() {
    let outcome = inputs("explain_faults", "stale-big");
    outcome.assert_signal(SIGSEGV).assert_says("ravelin: write after free: the 5242880-byte block");
    assert!(!inputs("", "stale-big").stderr.contains("ravelin:"));
}

#[test]
fn mallinfo_counts_the_blocks() {
    assert_eq!(inputs("", "mallinfo").assert_clean().stdout, "mallinfo=0 ");
}

#[test]
fn a_report_prints_the_seed() {
    inputs("", "stale-realloc").assert_says("RAVELIN_OPTIONS=profile=fuzz,seed=1\n");
    inputs("seed=77", "lazy free-kept free-kept").assert_report("double free").assert_says("seed=77\n");
}

#[test]
fn an_oversized_allocation_is_a_finding() {
    inputs("", "oversized").assert_report("oversized allocation: 1099511627776 bytes");
    inputs("memory_limit=16m", "creep").assert_report("oversized allocation: 1000 bytes");
    assert_eq!(inputs("report_limit=off", "oversized").assert_met_limit("1g").stdout, "oversized=1 ");
    assert_eq!(inputs("abort=off", "oversized").assert_says("oversized allocation").stdout, "oversized=1 ");
}

#[test]
fn leaks_are_told_from_state() {
    inputs("", "leak").assert_clean();
    inputs("fuzz_leaks", "lazy replace threads-and-fork").assert_clean();
    inputs("fuzz_leaks", "leak").assert_report("memory leak: the input left the 24-byte block");
}

#[test]
fn threads_forks_and_signal_handlers_may_allocate() {
    assert_eq!(inputs("", "threads-and-fork alarms").assert_clean().stdout, "threads-and-fork=0 alarms=0 ");
}

#[test]
fn what_cannot_be_blamed_or_checked_gets_one_note() {
    for (options, list, note) in [
        ("", "lazy free-kept write-kept churn", "ravelin: note: write after free"),
        ("profile=default", "churn churn", "ravelin: note: the profile is not `fuzz`"),
    ] {
        let outcome = inputs(options, list);
        assert!(outcome.status.success() && outcome.stderr.matches(note).count() == 1, "{outcome:#?}");
    }
}

#[test]
fn a_guarded_input_faults_at_a_stray_read_whatever_ran_before_it() {
    for (culprit, bug) in [
        ("read-past", "heap over-read: the 32-byte block"),
        ("read-input", "heap over-read: the 10-byte block"),
        ("copy-past", "heap over-read: the 32-byte block"),
        ("read-before", "heap under-read: the 32-byte block"),
        ("read-freed", "read after free: the 32-byte block"),
    ] {
        inputs("guard_sample=0", culprit).assert_clean();
        let is_found =
            |seed, list: &str| inputs(&format!("guard_sample=2,seed={seed}"), list).stderr.contains(bug);
        let alone: Vec<bool> = (1..=24).map(|seed| is_found(seed, culprit)).collect();
        let later: Vec<bool> =
            (1..=24).map(|seed| is_found(seed, &format!("lazy replace {culprit}"))).collect();
        assert!(
            alone == later && alone.contains(&true) && alone.contains(&false),
            "{culprit}: {alone:?} {later:?}"
        );
    }
}

#[test]
fn guarded_inputs_keep_the_other_checks_and_correct_ones_pass() {
    for seed in 1..=4 {
        let options = format!("guard_sample=1,seed={seed},fuzz_leaks");
        inputs(&options, "lazy replace churn threads-and-fork alarms").assert_clean();
        inputs(&options, "overflow-short").assert_report("heap overflow: the 30-byte block");
        inputs(&options, "leak").assert_report("memory leak");
    }
    inputs("guard_sample=1,guard_mappings=0", "churn").assert_clean();
}

#[test]
fn a_traced_access_is_judged_to_the_byte_but_may_read_a_whole_aligned_word() {
    for culprit in ["load-past", "load-astride", "load-next-word"] {
        inputs("", culprit).assert_report("heap over-read").assert_says("noticed in a load");
    }
    inputs("", "store-last-word").assert_report("heap overflow");
    inputs("", "load-last-word").assert_clean();
}
