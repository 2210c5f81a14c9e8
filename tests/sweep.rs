//! `profile=sweep`, each case in a process of its own. `scan.rs` tests the search itself.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ravelin_test_support::{Lack, Outcome, compile, on_ravelin, release_file, run, skip, start};

const SWEEP: &str = "profile=sweep";
const SLOT_SIZES: [usize; 4] = [16, 1000, 5000, 70_000];
const LARGE: usize = 300_000;
const INEXACT: &str = "ravelin: warning: a sweep was inexact: ";

fn program() -> PathBuf {
    compile("tests/programs/sweep/cases.c", &["-w"])
}

fn case(name: &str, amount: usize, options: &str) -> Outcome {
    run(on_ravelin(program(), options).args([name, &amount.to_string()]))
}

#[track_caller]
fn assert_warns_once(outcome: &Outcome, reason: &str) {
    outcome.assert_says(&format!("{INEXACT}{reason}"));
    assert!(outcome.status.success() && outcome.stderr.matches("ravelin:").count() == 1, "{outcome:#?}");
}

#[test]
fn a_block_with_a_pointer_to_it_is_not_reused_at_any_size() {
    for size in SLOT_SIZES.into_iter().chain([LARGE, 3 << 20]) {
        for name in ["statistics", "after_realloc"] {
            case(name, size, SWEEP).assert_clean();
        }
    }
}

#[test]
fn other_profiles_can_sweep_too() {
    for profile in ["default", "lean", "strict"] {
        for size in [1000, LARGE] {
            case("statistics", size, &format!("profile={profile},sweep_at=25%")).assert_clean();
        }
    }
    case("statistics", 1000, "profile=sweep,portable=on,delay=0").assert_clean();
}

#[test]
fn what_cannot_be_combined_with_it_is_named() {
    for (options, dropped) in [
        ("profile=typed,sweep_at=25%", "sweep_at=25%"),
        ("profile=trap,sweep_at=25%", "sweep_at=25%"),
        ("guard_sample=100,sweep_at=25%", "sweep_at=25%"),
        ("profile=sweep,guard_sample=100", "guard_sample=100"),
    ] {
        run(&mut on_ravelin("true", options)).assert_says(&format!("`{dropped}` has no effect"));
    }
}

#[test]
fn no_refusal_ends_the_wait() {
    for size in [1000, LARGE] {
        for name in ["after_refusals", "small_address_space"] {
            case(name, size, SWEEP).assert_clean();
        }
    }
    let outcome = case("after_the_limit_on_mappings", 1000, SWEEP);
    assert!(outcome.status.success() && !outcome.stderr.contains(INEXACT), "{outcome:#?}");
}

#[test]
fn the_memory_limit_sweeps_before_it_refuses() {
    for size in [1000, 20_000, 200_000] {
        case("within_the_limit", size, "profile=sweep,memory_limit=2m").assert_clean();
    }
    case("refusals_at_the_limit", 0, "profile=sweep,memory_limit=100m").assert_met_limit("100m");
}

#[test]
fn memory_below_a_stack_is_searched_without_the_page_map() {
    case("below_a_stack", 1000, SWEEP).assert_clean();
}

#[test]
fn a_real_limit_on_address_space_ends_the_wait_and_says_so() {
    for size in [1000, LARGE] {
        for name in ["address_space_runs_out", "after_a_request_near_the_limit"] {
            assert_warns_once(&case(name, size, SWEEP), "the address space has run out");
        }
    }
}

#[test]
fn a_late_double_free_is_reported() {
    for size in [0, 1000, 5000, LARGE] {
        case("late_double_free", size, SWEEP).assert_report("double free");
    }
}

#[test]
fn a_write_is_reported_by_the_next_sweep() {
    for size in SLOT_SIZES {
        for name in ["write_during_the_delay", "write_after_sweeps", "write_after_a_purge"] {
            let outcome = case(name, size, SWEEP);
            assert_eq!(outcome.assert_report("write after free").stdout, "");
        }
    }
}

#[test]
fn a_write_to_a_small_block_is_reported_when_its_delay_ends() {
    for size in [1, 24, 300] {
        case("write_and_free_a_few", size, SWEEP).assert_report("write after free");
    }
}

#[test]
fn what_is_held_back_costs_little_time_and_memory() {
    case("much_referenced", 1000, SWEEP).assert_clean();
    case("large_blocks_wait_without_memory", 0, SWEEP).assert_clean();
    case("warm_blocks_wait_on_offer", 0, SWEEP).assert_clean();
    case("large_blocks_wait_without_mappings", LARGE, "profile=sweep,guard_mappings=100").assert_clean();
}

#[test]
fn threads_cannot_outrun_the_sweep() {
    case("threads_outrun_the_sweep", 0, SWEEP).assert_clean();
}

#[test]
fn a_process_may_fork_while_it_sweeps() {
    case("forks_during_sweeps", 0, SWEEP).assert_clean();
}

#[test]
fn a_process_without_a_free_descriptor_is_swept_exactly() {
    case("without_a_descriptor", 1000, SWEEP).assert_clean();
}

#[test]
fn a_sweep_does_not_wait_for_pages_that_the_program_supplies() {
    let outcome = case("missing_pages", 0, SWEEP);
    if outcome.status.code() == Some(77) {
        return skip(Lack::Root, "userfaultfd takes root");
    }
    assert_warns_once(&outcome, "some memory could not be read");
}

#[test]
fn an_inexact_sweep_searches_what_it_can_and_warns_once() {
    assert_warns_once(&case("a_thread_does_not_stop", 1000, SWEEP), "a thread did not stop");
    assert_warns_once(&case("without_proc", 1000, SWEEP), "/proc is out of reach");
}

#[test]
fn the_check_sprays_at_a_dangling_pointer() {
    for (profile, verdict) in
        [("default", "not stopped: needs --profile sweep"), ("sweep", "stopped: no new block")]
    {
        let check = run(Command::new(release_file("ravelin")).args(["check", "--profile", profile]));
        let row =
            check.stdout.lines().find_map(|line| line.trim().strip_prefix("spray at a dangling pointer"));
        assert!(row.is_some_and(|row| row.trim().starts_with(verdict)), "{check:#?}");
        assert!(check.status.success() && !check.stdout.contains("inexact"), "{check:#?}");
    }
}

#[test]
fn the_command_shows_inexact_sweeps() {
    let mut command = on_ravelin(program(), SWEEP);
    command.args(["inexact_until_input_ends", "1000"]);
    let mut child = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(line.unwrap().unwrap(), "ready");
    let status = run(Command::new(release_file("ravelin")).args(["status", &child.id().to_string()]));
    assert!(status.stdout.contains("were inexact"), "{status:#?}");
}
