//! `ravelin symbolize` and `ravelin summary`, on fresh logs and on stored ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ravelin_test_support::{on_ravelin, root, run};

use crate::{daemon, daemon_program, fresh_folder, json_lines, ravelin, text_of};

fn sample(name: &str) -> PathBuf {
    root().join("tests/fleet/samples").join(name)
}

fn read(command: &str, log: &Path, flags: &[&str]) -> String {
    let outcome = run(ravelin(&[command]).args(flags).arg(log).current_dir(log.parent().unwrap()));
    outcome.assert_clean().stdout.clone()
}

#[test]
fn frames_are_named_by_build_id_when_the_program_is_gone() {
    let folder = fresh_folder();
    fs::create_dir_all(folder.join("debug/deep")).unwrap();
    for (flag, file) in [("--only-keep-debug", "debug/deep/any-name"), ("--strip-all", "server")] {
        run(Command::new("objcopy").arg(flag).arg(daemon_program()).arg(folder.join(file))).assert_clean();
    }
    run(on_ravelin(folder.join("server"), "log=./log,log_format=json").arg("overflow").current_dir(&folder));
    let first_name = |flags| {
        json_lines(&read("symbolize", &folder.join("log"), flags))[0]["frames"][0]["name"].to_string()
    };
    assert_eq!(first_name(&[]), "?? in server");
    // Another build has taken the program's place.
    fs::copy(std::env::current_exe().unwrap(), folder.join("server")).unwrap();
    assert_eq!(first_name(&[]), "?? in server");
    assert!(first_name(&["--debug-dir", "debug"]).starts_with("overflow at "));
}

#[test]
fn the_stacks_of_trap_are_labelled() {
    for format in ["text", "json"] {
        let folder = fresh_folder();
        run(&mut daemon(&folder, &format!("profile=trap,log=./log,log_format={format}"), "use-after-free"));
        let summary = read("summary", &folder.join("log"), &[]);
        for heading in ["freed at", "allocated at"] {
            assert!(summary.contains(&format!("  {heading}:\n    #0 use_after_free at ")), "{summary}");
        }
        assert_eq!(read("symbolize", &folder.join("log"), &[]).matches("use_after_free at ").count(), 3);
    }
    let outcome = run(ravelin(&["run", "-p", "trap"]).arg(daemon_program()).arg("use-after-free"));
    outcome
        .assert_says("  freed at, by name:\n    #0 use_after_free")
        .assert_says("  allocated at, by name:");
}

#[test]
fn summary_adds_up_processes_and_formats() {
    let folder = fresh_folder();
    run(&mut daemon(&folder, "abort=off,log=./log", "repeat 150 overflow"));
    run(&mut daemon(&folder, "abort=off,log=./log,log_format=json", "repeat 10"));
    let summary = read("summary", &folder.join("log"), &[]);
    assert!(summary.starts_with("double free: at least 110, "), "{summary}");
    assert!(summary.contains("\nheap overflow: at least 1, ") && summary.ends_with("different bugs: 2\n"));
    assert_eq!(summary.matches(&format!("  in {}\n", daemon_program().display())).count(), 2);
}

#[test]
fn stored_json_is_read_also_behind_a_logger() {
    let summary = read("summary", &sample("reports.json"), &[]);
    assert!(
        summary.contains("double free: at least 10, ") && summary.contains("  in /srv/daemon\n"),
        "{summary}"
    );
    assert!(summary.contains("  freed at:\n") && summary.ends_with("different bugs: 3\n"), "{summary}");

    let log = fresh_folder().join("log");
    let prefixed = |line| format!("Jan  1 00:00:00 host ravelin[7]: {line}\r\nsome {{other}} line\n");
    fs::write(&log, text_of(sample("reports.json")).lines().map(prefixed).collect::<String>()).unwrap();
    assert_eq!(read("summary", &log, &[]), summary);
}

#[test]
fn a_text_report_of_the_first_release_is_read() {
    let (old, log) = (text_of(sample("report-0.1.0.txt")), fresh_folder().join("log"));
    assert!(read("summary", &sample("report-0.1.0.txt"), &[]).starts_with("heap overflow: at least 1, "));

    // Offsets differ between compilers, so the first frame gets one of today's build.
    let fresh = run(&mut daemon(log.parent().unwrap(), "", "overflow")).stderr;
    let first_frame = |report: &str| report.lines().find(|line| line.contains("#0 ")).unwrap().to_owned();
    let report = old.replace(&first_frame(&old), &first_frame(&fresh));
    fs::write(&log, &report).unwrap();
    let named = read("symbolize", &log, &[]);
    assert!(first_frame(&named).contains(" overflow at "), "{named}");
    assert!(named.lines().count() == report.lines().count());
    assert!(named.lines().zip(report.lines()).all(|(named, line)| named.starts_with(line)), "{named}");
}

#[test]
fn a_log_that_cannot_be_read_gets_a_message() {
    let log = fresh_folder().join("log");
    for (contents, message) in
        [(&b"\x1f\x8b\x08"[..], "compressed"), (b"{\"bug\":\"dou", "log:1: skipped a report")]
    {
        fs::write(&log, contents).unwrap();
        run(ravelin(&["summary"]).arg(&log)).assert_says(message);
    }
    run(&mut ravelin(&["summary", "/no/such/log"])).assert_says("cannot read /no/such/log");
}
