//! `guard_sample`, each case in a process of its own.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, run};

const ALL: &str = "guard_sample=1";
const SIZES: [usize; 9] = [1, 15, 16, 17, 1000, 4095, 4096, 4097, 56 << 10];

fn case_of(source: &str, case: &str, amount: usize, options: &str) -> Outcome {
    let program = compile(&format!("tests/programs/{source}.c"), &["-w"]);
    run(on_ravelin(program, options).args([case, &amount.to_string()]))
}

fn case(case: &str, amount: usize, options: &str) -> Outcome {
    case_of("guarded/reads", case, amount, options)
}

/// The first run that does not end well. Each does with a chance of a half.
fn first_caught(name: &str, size: usize) -> Outcome {
    (0..60).map(|_| case(name, size, ALL)).find(|outcome| !outcome.status.success()).expect(name)
}

#[test]
fn half_of_the_blocks_fault_at_each_edge_and_all_once_freed() {
    for size in SIZES {
        let outcome = case("shares", size, ALL);
        let [past, before, freed] =
            ["past", "before", "freed"].map(|name| outcome.assert_clean().figure(name));
        assert!(past >= 140 && before >= 140 && past + before >= 400 && freed == 400, "{outcome:#?}");
    }
}

#[test]
fn each_stray_read_is_named() {
    for size in SIZES {
        first_caught("past", size)
            .assert_report(&format!("heap over-read: the {size}-byte block"))
            .assert_says(&format!("read at offset {}\n", size + 16));
        first_caught("before", size).assert_report("heap under-read").assert_says("read at offset -1\n");
        case("after_free", size, ALL).assert_report(&format!("read after free: the {size}-byte block"));
    }
}

#[test]
fn the_report_names_the_access_the_free_and_the_allocation() {
    let program = compile("tests/programs/guarded/reads.c", &["-w"]);
    let (outcome, prefix) = (case("after_free", 40, ALL), format!("{}+", program.display()));
    for (heading, function) in
        [("noticed at", "read_at"), ("freed at:", "drop_block"), ("allocated at:", "make_block")]
    {
        let (_, stack) = outcome.stderr.split_once(heading).expect(heading);
        let offset = stack.split_whitespace().find_map(|word| word.strip_prefix(&prefix)).expect("a frame");
        let names = run(Command::new("addr2line").arg("-fe").arg(&program).arg(offset)).stdout;
        assert_eq!(names.lines().next(), Some(function), "{outcome:#?}");
    }
}

#[test]
fn a_write_that_stops_short_of_the_guard_breaks_the_canary() {
    for size in SIZES.into_iter().flat_map(|size| [size; 6]) {
        case("one_byte_over", size, ALL).assert_report("heap overflow").assert_says("allocated at:");
    }
}

#[test]
fn guard_place_chooses_the_end_that_faults() {
    for size in [37, 4096, 300_003] {
        for (place, past, before) in [("after", 400, 0), ("before", 0, 400)] {
            let outcome = case("shares", size, &format!("{ALL},guard_place={place}"));
            let faults = ["past", "before"].map(|name| outcome.assert_clean().figure(name));
            assert_eq!(faults, if size == 4096 { [400, 400] } else { [past, before] }, "{outcome:#?}");
        }
    }
    case("rate", 40, "guard_place=after")
        .assert_says("`guard_place=after` has no effect: it needs `guard_sample`");
}

#[test]
fn a_tight_block_ends_at_its_guard_with_the_alignment_that_its_size_implies() {
    for size in [0, 1, 6, 37, 40, 100, 4097, 300_003] {
        let options = "guard_sample=1,guard_place=tight";
        case("tight", size, options).assert_clean();
        case("one_byte_over", size, options)
            .assert_report("heap overflow")
            .assert_says("noticed at the access");
    }
}

#[test]
fn freed_big_blocks_keep_addresses_only_within_the_quarantine() {
    for options in ["guard_sample=1,quarantine=16m", "guard_sample=1,quarantine=16m,guard_stock=2"] {
        let outcome = case("big_churn", 1 << 20, options);
        assert!(
            outcome.assert_clean().figure("guarded") == 500 && outcome.figure("mib") <= 17,
            "{outcome:#?}"
        );
    }
}

#[test]
fn guarded_blocks_keep_the_other_checks() {
    for (name, bug) in [
        ("underflow", "heap underflow"),
        ("verified", "heap overflow"),
        ("twice", "double free"),
        ("interior", "invalid free"),
        ("wrong_size", "size mismatch"),
        ("wrong_kind", "kind mismatch"),
        ("after_realloc", "read after free"),
        ("other_thread", "read after free"),
        ("forked_child", "read after free"),
    ] {
        case_of("trap/bugs", name, 40, "guard_sample=1,check_kind=on")
            .assert_report(bug)
            .assert_says("allocated at:\n    #0");
    }
    case_of("trap/bugs", "partly_locked", 4096, ALL).assert_report("read after free");
}

#[test]
fn a_later_handler_does_not_hide_an_over_read() {
    case("later_handler", 40, ALL).assert_report("heap over-read");
}

#[test]
fn a_program_can_go_on_after_a_report() {
    let outcome = case("going_on", 40, "guard_sample=1,guard_stock=16,abort=off");
    assert!(outcome.assert_says("ravelin: read after free").status.success(), "{outcome:#?}");
}

#[test]
fn correct_programs_run() {
    case_of("trap/correct", "threads", 5000, ALL).assert_clean();
    case_of("trap/correct", "threads", 50_000, "guard_sample=20,guard_stock=16").assert_clean();
    case_of("trap/handlers", "own_protection", 40, ALL).assert_clean();
}

#[test]
fn sampling_keeps_its_rate_under_every_profile() {
    for options in ["profile=default", "profile=lean", "profile=strict", "profile=typed", "portable"] {
        let outcome = case("rate", 40, &format!("guard_sample=1000,{options}"));
        assert!((850..1200).contains(&outcome.assert_clean().figure("guarded")), "{outcome:#?}");
    }
}

#[test]
fn one_busy_site_leaves_room_for_a_new_one() {
    let outcome = case("hoard", 1, "guard_sample=1,guard_stock=256");
    assert!(outcome.assert_clean().figure("held") < 64 && outcome.figure("misses") > 19_000, "{outcome:#?}");
    assert!(outcome.figure("new") == 1000 && outcome.figure("mappings") < 200, "{outcome:#?}");
}

#[test]
fn many_sites_that_never_free_leave_room_for_one_that_does() {
    // In a few runs that site shares its count with one that holds a block.
    let runs = (0..5).map(|_| case("hoard", 64, "guard_sample=1,guard_stock=32"));
    let best = runs.max_by_key(|outcome| outcome.assert_clean().figure("known")).unwrap();
    assert!((24..=30).contains(&best.figure("held")) && best.figure("known") == 1000, "{best:#?}");
}

#[test]
fn two_copies_in_one_process_both_pass_a_fault_on() {
    let mut program = Command::new(compile("tests/programs/guarded/two_copies.c", &[]));
    let copies = ["libravelin.so", "libravelin_checked.so"].map(release_file);
    run(program.args(copies).env("RAVELIN_OPTIONS", "guard_sample=5000")).assert_clean();
}
