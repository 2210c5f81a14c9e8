//! `libravelin_checked.so`: each copy, done right and with each mistake.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_library, root, run};

use crate::table::{assert_message, count_reports};

const LIBRARY: &str = "libravelin_checked.so";

const FUNCTIONS: &str = "memcpy memmove mempcpy memset strcpy stpcpy strncpy stpncpy strcat strncat \
    wmemcpy wmemmove wmempcpy wmemset wcscpy wcpcpy wcsncpy wcpncpy wcscat wcsncat";

/// Each symbol, and the name that a report gives it.
fn symbols() -> impl Iterator<Item = (String, &'static str)> {
    FUNCTIONS.split(' ').flat_map(|name| [(name.to_owned(), name), (format!("__{name}_chk"), name)])
}

fn copy(symbol: &str, count: usize, mistake: &str, options: &str) -> Outcome {
    let program = compile("tests/programs/security/copies.c", &["-w", "-ldl"]);
    run(on_library(LIBRARY, program, options).args([symbol, &count.to_string(), mistake]))
}

fn assert_refused(mistake: &str, message: &str) {
    for (symbol, name) in
        symbols().filter(|(_, name)| !(name.ends_with("set") && mistake.ends_with("source")))
    {
        // Appending starts by reading the target.
        let is_read_first = name.ends_with("cat") && mistake == "freed-target";
        let message = if is_read_first { READ_AFTER_FREE } else { message };
        for (count, options) in [(13, ""), (1000, "profile=lean"), (70_000, "profile=strict")] {
            let outcome = copy(&symbol, count, mistake, options);
            assert_message(outcome.assert_report(""), message);
            outcome.assert_says(&format!("noticed in {name}(),"));
        }
        let survivor = copy(&symbol, 13, mistake, "abort=off");
        assert!(survivor.status.success() && count_reports(&survivor) > 0, "{survivor:#?}");
    }
}

const OVERFLOW: &str =
    "heap overflow: {block} was about to be written past its end\n  refused: {number} bytes from offset 0";
const READ_AFTER_FREE: &str = "read after free: {block} was about to be read after it was freed";

#[test]
fn a_correct_call_does_what_libcs_does() {
    symbols().for_each(|(symbol, _)| _ = copy(&symbol, 0, "none", "").assert_clean());
}

#[test]
fn one_character_too_many_for_the_target() {
    assert_refused("short-target", OVERFLOW);
}

#[test]
fn one_character_too_many_for_the_source() {
    assert_refused(
        "short-source",
        "heap over-read: {block} was about to be read past its end\n  refused: {number} bytes from offset 0",
    );
}

#[test]
fn a_freed_target() {
    assert_refused("freed-target", "write after free: {block} was about to be written after it was freed");
}

#[test]
fn a_freed_source() {
    assert_refused("freed-source", READ_AFTER_FREE);
}

#[test]
fn a_target_before_its_block() {
    let message = "heap underflow: {block} was about to be written before its start\n  refused: 100 bytes from offset -8";
    // Without offsets, the copy starts in the slot before.
    for options in ["", "profile=lean"] {
        assert_message(copy("memcpy", 100, "before-target", options).assert_report(""), message);
    }
}

#[test]
fn a_count_that_has_wrapped() {
    for symbol in ["memcpy", "memset", "strncpy"] {
        assert_message(copy(symbol, 100, "wrapped-count", "").assert_report(""), OVERFLOW);
    }
    copy("wmemcpy", 100, "wrapped-count", "").assert_report("heap overflow");
}

#[test]
fn the_fortified_forms_still_guard_other_memory() {
    for (symbol, _) in symbols().filter(|(symbol, _)| symbol.ends_with("_chk")) {
        copy(&symbol, 13, "short-local", "").assert_signal(6).assert_says("buffer overflow detected");
    }
}

#[test]
fn a_signal_handler_may_copy() {
    copy("memcpy", 0, "signals", "").assert_clean();
}

#[test]
fn real_programs_give_the_same_output() {
    let programs: [&[&str]; 5] = [
        &["sort", "-r", "LICENSE-APACHE"],
        &[
            "perl",
            "-ne",
            "$n{$_}++ for split; END { print qq($_ $n{$_}\n) for sort keys %n }",
            "LICENSE-APACHE",
        ],
        &[
            "python3",
            "-c",
            "import ast, json; print(json.dumps(ast.dump(ast.parse(open(ast.__file__).read()))))",
        ],
        &["bash", "-c", "for i in {1..200}; do s+=$(echo é$i); done; echo ${s//1/ö}"],
        &["gcc", "-O1", "-S", "-w", "-o-", "examples/overflow.c"],
    ];
    for program in programs {
        let output = |command: &mut Command| {
            command.args(&program[1..]).current_dir(root()).env("LC_ALL", "C.UTF-8");
            run(command.env("PYTHONMALLOC", "malloc")).assert_clean().stdout.clone()
        };
        let expected = output(&mut Command::new(program[0]));
        for options in ["", "profile=strict"] {
            assert!(output(&mut on_library(LIBRARY, program[0], options)) == expected, "{program:?}");
        }
    }
}
