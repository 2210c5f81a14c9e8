//! From a report to the guilty line: `ravelin debug`, the last line of each report, and the names of frames.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, root, run, scratch, start};

const SOURCE: &str = "tests/programs/cli/culprits.cpp";
const PATH: &str = env!("PATH");
const BYSTANDER: &str = "this stack is a bystander's";

fn program() -> PathBuf {
    compile(SOURCE, &["-w"])
}

fn ravelin(arguments: &[&str]) -> Command {
    let mut command = Command::new(release_file("ravelin"));
    command.args(arguments).env_remove("LD_PRELOAD").env_remove("RAVELIN_OPTIONS");
    command
}

fn debug(case: &str, size: usize) -> Command {
    let mut command = ravelin(&["debug", "--"]);
    command.arg(program()).args([case, &size.to_string()]);
    command
}

/// Runs a command that Ravelin has suggested.
fn follow(line: &str) -> Outcome {
    let path = format!("{}:{}", release_file("ravelin").parent().unwrap().display(), PATH);
    run(Command::new("bash").args(["-c", line]).env("PATH", path))
}

/// How a frame on the line whose comment has `word` ends.
fn line_of(word: &str) -> String {
    let source = fs::read_to_string(root().join(SOURCE)).unwrap();
    let has_word = |line: &str| {
        line.split_once("  // ").is_some_and(|(_, words)| words.split(' ').any(|own| own == word))
    };
    format!("culprits.cpp:{}", source.lines().position(has_word).expect(word) + 1)
}

/// The first frame after `heading` lies on the line that `word` marks.
#[track_caller]
fn assert_stack(outcome: &Outcome, heading: &str, word: &str) {
    let stack = outcome.stderr.split_once(heading).unwrap_or_else(|| panic!("no {heading}: {outcome:#?}")).1;
    let first = stack.lines().find(|line| line.starts_with("    #0 "));
    assert!(first.is_some_and(|frame| frame.ends_with(&line_of(word))), "{heading} {word}: {outcome:#?}");
}

#[test]
fn one_report_names_the_access_the_allocation_and_the_free() {
    for (case, bug, is_freed) in [
        ("overflow", "heap overflow", false),
        ("underflow", "heap underflow", false),
        ("over-read", "heap over-read", false),
        ("under-read", "heap under-read", false),
        ("stale", "write after free", true),
        ("zero", "write after free", true),
        ("virtual", "read after free", true),
        ("twice", "double free", true),
    ] {
        for size in [37, 300_003] {
            let outcome = run(&mut debug(case, size));
            outcome.assert_says(&format!("\nravelin: {bug}: the {size}-byte block"));
            assert!(outcome.stderr.lines().next().unwrap().contains("up to 4 times"), "{outcome:#?}");
            assert_eq!(outcome.assert_says("run 1 of 4").stderr.matches("-byte block").count(), 1);
            assert!(outcome.status.code() == Some(1) && !outcome.stderr.contains(BYSTANDER), "{outcome:#?}");
            assert_stack(&outcome, "\n  noticed ", case);
            assert_stack(&outcome, "allocated at:", "makes");
            if is_freed {
                assert_stack(&outcome, "freed at:", "drops");
                assert!(!outcome.stderr.contains("run 2"), "{outcome:#?}");
            }
        }
    }
}

#[test]
fn the_users_options_hide_nothing_and_the_last_line_shows_the_bug_again() {
    let options = "profile=strict,abort=off,guard_sample=5000,guard_place=before,log=/dev/null # a comment";
    for case in ["overflow", "zero"] {
        assert_stack(&run(debug(case, 37).env("RAVELIN_OPTIONS", options)), "noticed at the access", case);
        let outcome = run(&mut debug(case, 37));
        let again = follow(outcome.stderr.split_once("to see this again: ").unwrap().1);
        assert_stack(&again, "the stack, by name", case);
    }
}

#[test]
fn what_only_the_tight_alignment_causes_is_no_heap_bug() {
    for case in ["needs-alignment", "tags-pointer", "rounds-up"] {
        let outcome = run(&mut debug(case, 37));
        outcome.assert_says("under the tight alignment alone").assert_says("no heap bug was found\n");
        assert!(outcome.status.success() && !outcome.stderr.contains("-byte block"), "{outcome:#?}");
    }
    // Nor is it taken for the access of a real overflow that comes later.
    let outcome = run(&mut debug("rounds-up-first", 37));
    outcome.assert_says("heap overflow: the 39-byte block").assert_says("no run stopped at the access");
    assert_stack(outcome.assert_says(BYSTANDER), "allocated at:", "makes");

    let outcome = run(&mut debug("near-read", 37));
    assert_eq!(outcome.assert_says("no heap bug is certain").status.code(), Some(2));
    assert_stack(&outcome, "noticed at the access", "near-read");
}

#[test]
fn a_correct_program_and_another_kind_of_crash_are_told_apart() {
    let outcome = run(&mut debug("none", 37));
    assert!(outcome.assert_says("run 4 of 4").assert_says("no heap bug was found\n").status.success());
    let outcome = run(&mut debug("null", 37));
    assert_eq!(outcome.assert_says("SIGSEGV").assert_says("but the program crashed").status.code(), Some(2));
    assert!(!outcome.stderr.contains("tight alignment"), "{outcome:#?}");
    assert_eq!(run(&mut ravelin(&["debug"])).assert_says("needs a program").status.code(), Some(125));
}

#[test]
fn each_run_gets_the_same_input_from_a_file_or_from_a_pipe_that_stays_open() {
    let (text, path) = ("a".repeat(200_000) + ".", scratch("cli_debug").join("input"));
    fs::write(&path, format!("aaa{text}")).unwrap();
    let mut file = File::open(path).unwrap();
    file.read_exact(&mut [0; 3]).unwrap();
    for input in [file.into(), Stdio::piped()] {
        let mut child = start(debug("input", 37).stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut pipe = child.stdin.take();
        if let Some(pipe) = &mut pipe {
            pipe.write_all(text.as_bytes()).unwrap();
        }
        assert_eq!(std::io::read_to_string(child.stdout.take().unwrap()).unwrap(), "read 200000\n".repeat(4));
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn a_bug_in_a_child_is_found() {
    let outcome = run(ravelin(&["debug", "sh", "-c", "$0 overflow; true"]).arg(program()));
    assert_stack(&outcome, "noticed at the access", "overflow");
}

#[test]
fn a_program_that_has_ravelin_built_in_needs_no_library() {
    let archive = release_file("libravelin.a");
    let linked = compile(SOURCE, &["-w", archive.to_str().unwrap()]);
    let outcome = run(ravelin(&["debug"]).arg(linked).arg("overflow"));
    assert_stack(outcome.assert_says("has Ravelin built in"), "noticed at the access", "overflow");
}

#[test]
fn a_signal_ends_all_runs_and_leaves_no_file() {
    let folder = scratch(&format!("cli_debug/{}", std::process::id()));
    let mut child =
        start(debug("waits", 37).env("TMPDIR", &folder).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "waiting");
    run(Command::new("kill").arg(child.id().to_string())).assert_clean();
    assert!(child.wait().unwrap().signal() == Some(15) && lines.next().is_none());
    fs::remove_dir(folder).unwrap();
}

#[test]
fn the_last_line_of_each_late_report_leads_to_the_access() {
    let mut kinds = Vec::new();
    for (case, size, options) in [
        ("overflow", 37, ""),
        ("overflow", 48, "profile=lean"),
        ("overflow", 300_003, ""),
        ("overflow", 37, "profile=trap"),
        ("overflow", 37, "guard_sample=1"),
        ("underflow", 37, ""),
        ("underflow", 37, "guard_sample=1,guard_place=after"),
        ("stale", 37, ""),
        ("stale", 5000, "profile=strict"),
        ("stray", 37, "verify_at_exit"),
    ] {
        // A stray write may miss what is watched.
        let runs = (0..20).map(|_| run(on_ravelin(program(), options).args([case, &size.to_string()])));
        let first = runs.into_iter().find(|outcome| outcome.stderr.contains("ravelin: ")).expect(case);
        kinds.push(first.stderr.split(": ").nth(1).unwrap().to_owned());
        let last_line = first.assert_says(BYSTANDER).stderr.lines().last().unwrap();
        let ways = last_line.strip_prefix("  to stop at the access: ").expect(last_line);
        let invocation = format!("{} {case} {size}", program().display());
        for way in ways.split(", or ") {
            let outcome = match way.strip_suffix("PROGRAM") {
                Some(command) => follow(&format!("{command}{invocation}")),
                None => follow(&format!("{way} ravelin run -- {invocation}")),
            };
            let heading = if way.ends_with("PROGRAM") { "noticed at" } else { "the stack, by name" };
            assert_stack(outcome.assert_says("noticed at the access"), heading, case);
        }
    }
    for kind in ["heap overflow", "heap underflow", "write after free"] {
        assert!(kinds.iter().any(|own| own == kind), "{kinds:?}");
    }
}

#[test]
fn a_culprits_report_says_how_to_see_the_blocks_origin() {
    for (case, size, options) in [("twice", "37", ""), ("stale", "5000000", "explain_faults")] {
        let first = run(on_ravelin(program(), options).args([case, size]));
        assert!(!first.stderr.contains(BYSTANDER), "{first:#?}");
        let way = first.stderr.split_once("  to see where the block came from: ").unwrap().1.trim_end();
        let outcome = follow(&format!("{way} ravelin run {} {case} {size}", program().display()));
        assert_stack(&outcome, "allocated at, by name", "makes");
        assert_stack(&outcome, "freed at, by name", "drops");
    }
}

#[test]
fn json_and_summaries_say_whose_stack_it_is() {
    for (case, is_bystander) in [("stale", true), ("twice", false)] {
        for format in ["text", "json"] {
            let report = run(on_ravelin(program(), &format!("log_format={format}")).arg(case)).stderr;
            let log = scratch("cli_debug").join(format!("{case}.{format}"));
            fs::write(&log, &report).unwrap();
            assert_eq!(run(ravelin(&["summary"]).arg(log)).stdout.contains(BYSTANDER), is_bystander);
            if let Ok(json) = jzon::parse(&report) {
                assert!(json["bystander"] == is_bystander && json["next_step"].is_string(), "{json}");
            }
        }
    }
}

#[test]
fn run_suggests_a_command_that_finds_the_bug() {
    for case in ["virtual", "overflow"] {
        let outcome = run(ravelin(&["run", "--"]).arg(program()).args([case, "37", "it's\n$odd", "a b"]));
        let last_line = outcome.stderr.lines().last().unwrap();
        let command = &last_line[last_line.find("ravelin debug").expect(last_line)..];
        assert_stack(&follow(command), "noticed at the access", case);
        assert_eq!(outcome.status.signal(), Some(if case == "virtual" { 11 } else { 6 }));
    }
}

#[test]
fn the_names_of_cpp_frames_are_short() {
    let folder = format!("{}/", root().display());
    // With the tools that are installed, with binutils alone, and with none.
    let binutils = scratch("cli_debug/binutils");
    let _ = std::os::unix::fs::symlink("/usr/bin/addr2line", binutils.join("addr2line"));
    for flags in [&["-w"][..], &["-w", "-O2"]] {
        for path in [PATH.as_ref(), binutils.as_os_str(), "/no/such/folder".as_ref()] {
            let outcome =
                run(ravelin(&["debug"]).arg(compile(SOURCE, flags)).arg("long-names").env("PATH", path));
            let frames = outcome.stderr.lines().filter(|line| line.starts_with("    "));
            let widths: Vec<_> = frames.map(|line| line.replace(&folder, "").len()).collect();
            assert!(widths.len() > 6 && widths.iter().all(|&width| width <= 120), "{outcome:#?}");
            if flags.len() == 1 {
                outcome.assert_says(" std::function::operator() ").assert_says("operator< ");
            }
        }
    }
}
