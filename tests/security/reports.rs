//! What a report says besides the bug: the operation, the thread and the stack, and nothing else.

use std::process::Command;

use ravelin_test_support::{Outcome, run};

use crate::table::*;

/// The function of each frame that lies in the first frame's file.
fn functions(outcome: &Outcome) -> Vec<String> {
    let frames = outcome.stderr.lines().filter_map(|line| line.strip_prefix("    #")?.split_once(' '));
    let frames: Vec<_> = frames.map(|(_, place)| place.rsplit_once('+').unwrap()).collect();
    let offsets = frames.iter().filter(|frame| frame.0 == frames[0].0).map(|frame| frame.1);
    let lines = run(Command::new("addr2line").args(["-f", "-e", frames[0].0]).args(offsets)).stdout;
    lines.lines().step_by(2).map(String::from).collect()
}

#[test]
fn the_stack_starts_at_the_programs_call() {
    for case in ["overflow", "overflow_then_resize", "overflow_then_move", "overflow_then_verify"] {
        for (shape, path) in [(NARROW, "first"), (NARROW, "warm"), (LARGE, "warm")] {
            let outcome = bug(case, OVERFLOW).run(shape, path, "");
            assert_eq!(functions(&outcome)[..2], [case, "main"], "{outcome:#?}");
        }
    }
}

#[test]
fn the_operation_is_the_one_that_the_program_called() {
    let cpp = |case| Bug { program: "bugs.cpp", ..bug(case, "") };
    for (bug, operation) in [
        (bug("overflow", ""), "free()"),
        (bug("overflow_then_resize", ""), "realloc()"),
        (bug("overflow_then_move", ""), "realloc()"),
        (bug("free_wrong_size", ""), "a sized free"),
        (bug("write_first", ""), "malloc()"),
        (bug("write_then_calloc", ""), "calloc()"),
        (bug("write_then_verify", ""), "verify()"),
        (bug("write_then_exit", ""), "the check at exit"),
        (cpp("double_delete"), "operator delete"),
        (cpp("overflow"), "operator delete[]"),
    ] {
        bug.run(NARROW, "warm", "verify_at_exit")
            .assert_says(&format!("\n  noticed in {operation}, thread "));
    }
}

/// With the key and the data changed, only addresses and the thread may differ.
#[test]
fn a_report_holds_no_secret_and_no_user_data() {
    let text = |case, options| {
        let outcome = bug(case, "").run(WIDE, "warm", options);
        let address = outcome.stdout.split(' ').next().unwrap();
        let report = outcome.assert_report("").stderr.replace(address, "");
        let (bug, rest) = report.split_once(", thread ").unwrap();
        (bug.to_owned(), rest.split_once('\n').unwrap().1.to_owned())
    };
    assert_eq!(text("overflow", "seed=1"), text("overflow", "seed=2"));
    assert_eq!(text("overflow", "seed=1").0, text("overflow_nul", "seed=1").0);
}
