//! `profile=fuzz` in a real process. `tests/suites/fuzz.sh` puts real fuzzers on top.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, release_file, run};

const SIGSEGV: i32 = 11;

/// Every block has its guard, and none faults once freed.
const NEVER_CLOSED: &str = "guard_sample=1g";

const READS: [(&str, &str); 5] = [
    ("read-past", "heap over-read: the 32-byte block"),
    ("read-input", "heap over-read: the 10-byte block"),
    ("copy-past", "heap over-read: the 32-byte block"),
    ("read-before", "heap under-read: the 32-byte block"),
    ("read-freed", "read after free: the 32-byte block"),
];

/// Runs the inputs as a fuzzer's campaign does.
fn inputs(options: &str, inputs: &str) -> Outcome {
    harness("-DCAMPAIGN", options, inputs)
}

fn harness(define: &str, options: &str, inputs: &str) -> Outcome {
    let library = release_file("libravelin.so");
    let folder = library.parent().unwrap().display();
    let flags = [&format!("-L{folder}"), &format!("-Wl,-rpath,{folder}"), "-lravelin", define];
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
        for options in ["guard_sample=0", NEVER_CLOSED] {
            let outcome = inputs(options, &format!("lazy churn {culprit} churn"));
            outcome.assert_report(bug).assert_says("noticed in the check after the input");
            assert_eq!(outcome.stdout, format!("lazy=0 churn=0 {culprit}"));
        }
    }
    inputs("", "stale-big").assert_signal(SIGSEGV);
}

#[test]
fn a_fault_on_a_freed_block_can_be_explained() {
    let outcome = inputs("explain_faults,guard_sample=0", "stale-big");
    outcome.assert_signal(SIGSEGV).assert_says("ravelin: write after free: the 5242880-byte block");
    assert!(!inputs("guard_sample=0", "stale-big").stderr.contains("ravelin:"));
}

#[test]
fn mallinfo_counts_the_blocks() {
    assert_eq!(inputs("", "mallinfo").assert_clean().stdout, "mallinfo=0 ");
}

#[test]
fn a_report_prints_the_options_to_replay_with() {
    inputs("", "stale-realloc").assert_says("RAVELIN_OPTIONS=profile=fuzz,seed=1\n");
    inputs("seed=77", "lazy free-kept free-kept").assert_report("double free").assert_says("seed=77\n");
    inputs("fuzz_leaks,memory_limit=1.5g,fuzz_fill=250,guard_sample=3", "leak")
        .assert_says("=profile=fuzz,seed=1,guard_sample=3,memory_limit=1536m,fuzz_leaks=on\n");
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
        ("guard_sample=0", "lazy free-kept write-kept churn", "ravelin: note: write after free"),
        ("profile=default", "churn churn", "ravelin: note: the profile is not `fuzz`"),
    ] {
        let outcome = inputs(options, list);
        assert!(outcome.status.success() && outcome.stderr.matches(note).count() == 1, "{outcome:#?}");
    }
}

#[test]
fn a_guarded_input_faults_at_a_stray_read_whatever_ran_before_it() {
    for (culprit, bug) in READS {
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
fn a_replay_faults_at_a_stray_read_whatever_its_hash() {
    for (culprit, bug) in READS {
        for seed in 1..=8 {
            let options = format!("{NEVER_CLOSED},seed={seed}");
            harness("-DTEST", &options, culprit).assert_says(bug);
            // Such a word on libFuzzer's command line also makes a replay.
            for word in ["-runs=0", env!("CARGO_MANIFEST_PATH")] {
                inputs(&options, &format!("{word} {culprit}")).assert_says(bug);
            }
        }
    }
}

#[test]
fn a_campaign_watches_late_frees_in_fewer_inputs_and_a_replay_always() {
    let bug = "read after free: the 32-byte block";
    let is_found =
        |seed: &u32| inputs(&format!("guard_sample=1,seed={seed}"), "late-read-freed").stderr.contains(bug);
    assert!((1..20).contains(&(1..=64).filter(is_found).count()));
    harness("-DTEST", "", "late-read-freed").assert_says(bug);
}

#[test]
fn only_a_replay_runs_an_input_twice() {
    let last_count = |outcome: Outcome| outcome.stdout.rsplit('=').next().unwrap().trim().to_owned();
    assert_eq!(last_count(inputs("", &format!("{} count", env!("CARGO_MANIFEST_DIR")))), "1");
    assert_eq!(last_count(harness("-DTEST", "guard_sample=0", "count")), "1");
    assert_eq!(last_count(harness("-DTEST", "", &["count"; 1001].join(" "))), "2001");
}

#[test]
fn guarded_inputs_keep_the_other_checks_and_correct_ones_pass() {
    for seed in 1..=4 {
        let options = format!("guard_sample=1,seed={seed},fuzz_leaks");
        inputs(&options, "lazy replace churn threads-and-fork alarms").assert_clean();
        inputs(&options, "overflow-short").assert_report("heap overflow: the 30-byte block");
        inputs(&options, "leak").assert_report("memory leak");
    }
    let outcome = inputs("guard_mappings=0", "churn");
    assert!(
        outcome.status.success() && outcome.stderr.matches("get no guard pages").count() == 1,
        "{outcome:#?}"
    );
}

#[test]
fn a_traced_access_is_judged_to_the_byte_but_may_read_a_whole_aligned_word() {
    for culprit in ["load-past", "load-astride", "load-next-word"] {
        inputs("", culprit).assert_report("heap over-read").assert_says("noticed in a load");
    }
    inputs("", "store-last-word").assert_report("heap overflow");
    inputs("", "load-last-word").assert_clean();
}
