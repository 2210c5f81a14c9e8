//! The bytes before a block, the edges of unused slots, and blocks that have no bytes.

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

const PROFILES: [&str; 4] = ["", "profile=lean", "profile=strict", "profile=typed"];

fn edges(case: &str, size: usize, options: &str) -> Outcome {
    let program = compile("tests/programs/security/edges.c", &["-w"]);
    run(on_ravelin(program, options).arg(case).env("SIZE", size.to_string()))
}

#[test]
fn any_change_to_the_eight_bytes_before_a_block_is_its_underflow() {
    for (options, sizes) in
        [("", &[8, 24, 1032, 5000, 40_000][..]), ("profile=lean", &[24]), ("profile=strict", &[24])]
    {
        for &size in sizes {
            let outcome = edges("underflows", size, options);
            assert!(outcome.status.success(), "{size} {options}: {outcome:#?}");
            assert_eq!(outcome.stderr.matches("ravelin: heap underflow").count(), 64, "{size} {options}");
        }
    }
}

#[test]
fn a_report_on_a_canary_in_front_of_a_block_names_both_blocks() {
    for (case, bug) in
        [("shared_bytes_then_upper", "heap underflow"), ("shared_bytes_then_lower", "heap overflow")]
    {
        let outcome = edges(case, 24, "");
        for address in outcome.assert_report(bug).stdout.split_whitespace() {
            outcome.assert_says(&format!("the 24-byte block at {address}"));
        }
    }
}

#[test]
fn the_neighbour_is_not_blamed_after_an_underflow() {
    let outcome = edges("shared_bytes_then_both", 24, "abort=off");
    assert_eq!(outcome.assert_says("heap underflow").stderr.matches("ravelin:").count(), 1, "{outcome:#?}");
}

#[test]
fn no_new_block_holds_a_neighbours_overflow() {
    for options in ["", "profile=lean"] {
        for size in [100, 3000, 16_000, 40_000, 100_000] {
            let outcome = edges("spills", size, options);
            assert!(outcome.status.success(), "{size} {options}: {outcome:#?}");
        }
    }
}

#[test]
fn an_empty_block_has_no_accessible_byte() {
    for options in PROFILES {
        edges("empty_blocks_fault", 0, options).assert_clean();
        edges("empty_block_freed_twice", 0, options).assert_report("double free: the 0-byte block");
    }
    edges("empty_block_written", 0, "explain_faults").assert_says("heap overflow: the 0-byte block");
    edges("empty_block_written", 0, "canary=off").assert_clean();
}

#[test]
fn empty_blocks_are_unique_and_take_no_pages_or_mappings() {
    for options in PROFILES {
        edges("empty_blocks_are_cheap", 0, options).assert_clean();
    }
}

#[test]
fn no_check_reads_a_block_that_the_program_protected() {
    for size in [100, 5000, 70_000] {
        edges("protected_block_is_not_read", size, "verify_at_exit,background").assert_clean();
    }
}
