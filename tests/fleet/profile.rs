//! `ravelin profile`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ravelin_test_support::{compile, on_ravelin, run};

use crate::{fresh_folder, may_read_others, ravelin, waiting};

const OPTIONS: &str = "heap_sample=16k";

fn program(flags: &[&str]) -> PathBuf {
    compile("tests/programs/fleet/leaks.cpp", flags)
}

fn table_of(subject: impl AsRef<Path>) -> String {
    run(ravelin(&["profile"]).arg(subject.as_ref())).assert_clean().stdout.clone()
}

/// Chance moves the first figure by 2% or so.
#[track_caller]
fn assert_holders(table: &str) {
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|words| words.get(1) == Some(&"MiB")).collect();
    let mib = |row: usize| rows[row][0].parse::<f64>().unwrap();
    assert!(rows.len() == 2 && rows[0][4] == "keep_names" && rows[1][4] == "keep_numbers", "{table}");
    assert!((25.0..35.0).contains(&mib(0)) && (8.0..8.2).contains(&mib(1)), "{table}");
    assert!(table.contains(" from main ") && !table.contains("keep_nothing"), "{table}");
}

#[test]
fn it_names_the_functions_that_hold_a_running_programs_memory() {
    if !may_read_others() {
        return;
    }
    for flags in [&[][..], &["-O2", "-no-pie"], &["-O2", "-g0"]] {
        let child = waiting(&mut on_ravelin(program(flags), OPTIONS));
        assert_holders(&table_of(child.id().to_string()));
    }
}

#[test]
fn it_names_a_program_that_an_upgrade_has_replaced() {
    if !may_read_others() {
        return;
    }
    let copy = fresh_folder().join("server");
    run(Command::new("cp").arg(program(&[])).arg(&copy)).assert_clean();
    let child = waiting(&mut on_ravelin(&copy, OPTIONS));
    fs::remove_file(&copy).unwrap();
    fs::copy("/bin/true", &copy).unwrap();
    assert_holders(&table_of(child.id().to_string()));
}

#[test]
fn it_reads_the_librarys_file_and_its_own_and_refuses_a_damaged_one() {
    let folder = fresh_folder();
    let [written, saved, damaged] = ["written", "saved", "damaged"].map(|name| folder.join(name));
    run(&mut on_ravelin(program(&[]), &format!("{OPTIONS},heap_profile={}", written.display())))
        .assert_clean();
    let table = run(ravelin(&["profile", "--save"]).arg(&saved).arg(&written)).assert_clean().stdout.clone();
    assert_holders(&table);
    assert_eq!(table_of(&saved), table);

    for bytes in [written, saved].map(|path| fs::read(path).unwrap()) {
        for len in [0, 5, 100, bytes.len() / 2] {
            fs::write(&damaged, &bytes[..len]).unwrap();
            assert_eq!(
                run(ravelin(&["profile"]).arg(&damaged)).assert_says("is damaged").status.code(),
                Some(125)
            );
        }
    }
}

#[test]
fn it_says_what_a_process_lacks() {
    let refuses = |subject: &str, reason| {
        assert_eq!(run(&mut ravelin(&["profile", subject])).assert_says(reason).status.code(), Some(125));
    };
    refuses("4000000000", "no program runs under");
    refuses("no-such-file", "cannot read no-such-file");
    if may_read_others() {
        refuses(&waiting(&mut Command::new(program(&[]))).id().to_string(), "Ravelin does not serve");
        refuses(&waiting(&mut on_ravelin(program(&[]), "")).id().to_string(), "RAVELIN_OPTIONS=heap_sample=");
    }
}
