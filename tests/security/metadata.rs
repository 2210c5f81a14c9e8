//! Nothing that a runaway write can reach steers the allocator.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, release_file, run};

use crate::table::PROFILES;

/// Links the allocator in, since a preloaded one starts before the program can list its own mappings.
fn reach(options: &str, arguments: &[&str]) -> Outcome {
    let archive = release_file("libravelin.a");
    let program = compile("tests/programs/security/reach.c", &[archive.to_str().unwrap()]);
    run(Command::new(program).env("RAVELIN_OPTIONS", format!("seed=1,{options}")).args(arguments))
}

#[test]
fn metadata_lies_between_guards_and_the_key_is_read_only() {
    for options in ["", "profile=strict", "guard_markers=off,guard_mappings=0"] {
        reach(options, &["survey"]).assert_clean();
    }
}

/// With the checks off and no guards in the pool, this is an attacker who knows every secret.
#[test]
fn overwriting_all_reachable_memory_gives_no_overlapping_or_foreign_block() {
    for profile in PROFILES {
        reach(&format!("{profile},canary=off,wipe=off,guard_rate=0"), &["overwrite", "1000000"])
            .assert_clean();
    }
}

#[test]
fn nor_does_it_while_damaged_slots_are_being_retired() {
    let outcome = reach("abort=off", &["overwrite", "1"]);
    assert!(outcome.status.success() && outcome.stderr.contains("write after free"), "{}", outcome.stdout);
}
