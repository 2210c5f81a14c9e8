//! `ravelin check`, `--help` and `--version`.

use std::process::Command;

use ravelin_test_support::{Outcome, release_file, root, run};

fn ravelin(line: &str) -> Outcome {
    run(Command::new(release_file("ravelin")).args(line.split(' ')).env_remove("RAVELIN_OPTIONS"))
}

#[track_caller]
fn assert_row(outcome: &Outcome, name: &str, verdict: &str) {
    let row = outcome.stdout.lines().find_map(|line| line.trim_start().strip_prefix(name));
    assert!(row.is_some_and(|row| row.trim_start().starts_with(verdict)), "{name}: {}", outcome.stdout);
}

#[test]
fn the_defaults_stop_what_they_promise() {
    let outcome = ravelin("check");
    assert_row(outcome.assert_clean(), "overflow by one byte", "stopped: reported as heap overflow");
    assert_row(&outcome, "underflow by eight bytes", "stopped: reported as heap underflow");
    assert_row(&outcome, "overflow into an unused slot", "stopped");
    assert_row(&outcome, "use of an empty block", "stopped: the access faulted");
    assert_row(&outcome, "zeroes written after free", "not stopped: needs --profile strict");
    assert_row(&outcome, "new[] released by delete", "not stopped: needs --profile strict");
    assert_row(&outcome, "double free after reuse", "not stopped: needs --profile sweep");
    assert_row(&outcome, "double free", "stopped: reported as double free");
    assert_row(&outcome, "write after free", "stopped: reported as write after free");
    assert_row(&outcome, "read after free", "stopped: the data was wiped");
    assert_row(&outcome, "large block used after free", "stopped: the access faulted");
    assert_row(&outcome, "over-read by memcpy", "not stopped: needs --library checked");
    assert_row(&outcome, "regions", "at random addresses, with ");
}

#[test]
fn the_advice_is_right() {
    let outcome = ravelin("check --profile strict --library checked");
    assert_row(outcome.assert_clean(), "new released by free", "stopped: reported as kind mismatch");
    assert_row(&outcome, "over-read by memcpy", "stopped: reported");
    assert_row(&outcome, "new[] released by delete", "stopped: reported as kind mismatch");
    assert_row(&outcome, "zeroes written after free", "stopped: reported as write after free");
    assert_row(&ravelin("check --profile sweep"), "double free after reuse", "stopped: reported");
}

#[test]
fn weakened_options_show_as_misses() {
    let outcome = ravelin("check --options canary=off,wipe=off,check_size=off");
    assert_eq!(outcome.status.code(), Some(1));
    for bug in ["overflow by one byte", "write after free", "read after free", "free with the wrong size"] {
        assert_row(&outcome, bug, "MISSED");
    }
    for bug in ["underflow by eight bytes", "use of an empty block"] {
        assert_row(&outcome, bug, "MISSED");
    }
    assert_row(&outcome, "double free", "stopped");
    assert_row(
        &ravelin("check -o abort=off"),
        "double free",
        "stopped: reported as double free, and the program went on",
    );
}

#[test]
fn fallbacks_are_shown() {
    let outcome = ravelin("check -o guard_markers=off,portable,seed=1");
    assert_row(&outcome, "guard pages", "FALLBACK: mprotect");
    assert_row(&outcome, "canaries and wipes", "FALLBACK: portable code");
    assert_row(&outcome, "secret key", "FALLBACK: from a fixed seed");

    let outcome = ravelin("check --profile trap -o trap_mappings=0");
    assert_row(&outcome, "the library warns", "FALLBACK: some blocks cannot be trapped");
    assert_row(&outcome, "over-read by memcpy", "not stopped");
}

#[test]
fn every_profile_of_the_library_can_be_chosen() {
    let table = ravelin("options").stdout;
    let row = table.lines().find(|line| line.starts_with("  profile=")).unwrap();
    let listed = row.split_once('(').unwrap().1.split(|letter: char| !letter.is_alphabetic());
    let profiles: Vec<_> = listed.filter(|word| !["", "or", "one", "of"].contains(word)).collect();
    assert!(profiles.contains(&"strict"), "{row}");
    for profile in profiles {
        let outcome = ravelin(&format!("check --profile {profile}"));
        assert_row(&outcome, "profile:", profile);
        assert_row(&outcome, "double free", "stopped");
    }
}

#[test]
fn help_and_version() {
    assert_eq!(
        ravelin("--version").assert_clean().stdout,
        concat!("ravelin ", env!("CARGO_PKG_VERSION"), "\n")
    );
    let help = ravelin("--help").stdout;
    assert!(help.contains("ravelin run"));
    assert_eq!(ravelin("run -h").assert_clean().stdout, help);
    let manual = std::fs::read_to_string(root().join("packaging/ravelin.1")).unwrap().replace("\\-", "-");
    for flag in help.split_whitespace().filter(|word| word.starts_with("--")) {
        assert!(manual.contains(flag.trim_end_matches('`')), "the manual page lacks {flag}");
    }
}
