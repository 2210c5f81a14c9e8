//! The configuration file, `enabled=off`, and options that cannot be honoured.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_library, on_ravelin, release_file, root, run};

use crate::{daemon, daemon_program, fresh_folder, ravelin, text_of};

const SAMPLE: &str = include_str!("samples/ravelin.conf");

fn options_for(program: &str, file: &Path) -> Outcome {
    run(ravelin(&["options", "--for", program]).env("RAVELIN_CONFIG", file))
}

/// Runs `command` under a file with these contents.
fn under(contents: impl AsRef<[u8]>, command: &mut Command) -> Outcome {
    let file = fresh_folder().join("test.conf");
    fs::write(&file, contents).unwrap();
    run(command.env("RAVELIN_CONFIG", file))
}

#[track_caller]
fn assert_in_force(table: &str, settings: &str) {
    for setting in settings.split(' ') {
        assert!(table.contains(&format!("  {setting}  (")), "no {setting} in {table}");
    }
}

#[test]
fn each_program_gets_its_sections() {
    let file = root().join("tests/fleet/samples/ravelin.conf");
    for (program, settings) in [
        ("/bin/other", "profile=default delay=40 log_format=json enabled=on"),
        ("/bin/server", "profile=strict delay=40 guard_rate=75% retain=4m"),
        ("/opt/a/b/bin/server", "profile=strict delay=50"),
        ("/bin/server2", "profile=default"),
        ("legacy", "enabled=off"),
    ] {
        assert_in_force(&options_for(program, &file).assert_clean().stdout, settings);
    }
    assert!(options_for("other", &file).stdout.contains(r#"  log="/no/such folder/heap.%p.log"  "#));
}

#[test]
fn the_example_has_no_mistake() {
    let outcome = options_for("QtWebEngineProcess", &root().join("docs/ravelin.conf"));
    assert_in_force(&outcome.assert_clean().stdout, "check_size=off abort=off log=syslog");
}

#[test]
fn asking_about_a_program_creates_none_of_its_files() {
    let folder = fresh_folder();
    let file = format!("[server]\nlog = '{0}/log'\nheap_profile = '{0}/heap'", folder.display());
    under(file, &mut ravelin(&["options", "--for", "server"])).assert_clean();
    assert!(!folder.join("log").exists() && !folder.join("heap").exists());
}

#[test]
fn the_file_may_be_saved_as_people_do() {
    let table = |text: &str| {
        under(text, &mut ravelin(&["options", "--for", "/opt/a/bin/server"])).assert_clean().stdout.clone()
    };
    let expected = table(SAMPLE);
    for variant in [
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace(" = ", "\u{a0}=\u{a0}"),
        format!("\u{feff}{}", SAMPLE.split_once('\n').unwrap().1.trim_end()),
        SAMPLE
            .replace("profile = strict", "PROFILE=Strict ; for now")
            .replace("[server]", "[ Server ] # ours"),
        SAMPLE.replace('\n', " \t\n\n\t").replace(" = ", ": "),
    ] {
        assert_eq!(table(&variant), expected, "{variant:?}");
    }
}

#[test]
fn a_running_program_is_known_by_its_file_and_by_its_link() {
    let link = daemon_program().with_file_name("alias");
    let _ = symlink(daemon_program(), &link);
    let outcome =
        under("[daemon]\ndelay=41\n[alias]\nentropy=9\n[other]\ndelay=1", &mut on_ravelin(link, "help"));
    assert_in_force(&outcome.stderr, "delay=41 entropy=9");
}

#[test]
fn the_environment_comes_last_unless_the_file_locks() {
    let help = || on_ravelin("true", "help,delay=1,entropy=9");
    assert_in_force(&under("delay=40\nguard_rate=50", &mut help()).stderr, "delay=1 guard_rate=50%");
    let outcome = under("delay=40\nlocked", &mut help());
    outcome.assert_says("the configuration file locks its options: `delay` stays 40");
    assert_in_force(&outcome.stderr, "delay=40 entropy=9");
}

#[test]
fn the_file_comes_after_compiled_options_and_cannot_weaken_locked_ones() {
    let program = |options: &str| {
        let define = format!("-DOPTIONS=\"{options}\"");
        on_ravelin(compile("tests/programs/fleet/compiled.c", &["-rdynamic", &define]), "help")
    };
    assert_in_force(&under("delay=1", &mut program("delay=70,entropy=9")).stderr, "delay=1 entropy=9");
    let outcome = under("delay=1\nenabled=off\nlocked=off\nentropy=9", &mut program("delay=70,locked"));
    assert_in_force(&outcome.assert_says("`enabled` stays on").stderr, "delay=70 enabled=on entropy=9");
}

#[test]
fn a_mistake_costs_one_line_and_stops_nothing() {
    for (line, complaint) in [
        ("dealy = 3", "unknown option `dealy`; did you mean `delay`?"),
        ("frobnicate", "unknown option `frobnicate`; `ravelin options` lists them all"),
        ("syslog", "unknown option `syslog`; did you mean `log=syslog`?"),
        ("delay = many", "bad value `many` for option `delay`"),
        ("log = heap.log", "bad value `heap.log` for option `log`"),
        ("[true\ndelay = 1", "this section is skipped"),
    ] {
        let outcome = under(format!("delay = 40\r\n\r\n{line}\r\n"), &mut on_ravelin("true", "help"));
        outcome.assert_says(&format!("test.conf:3: {complaint}"));
        assert!(outcome.status.success() && outcome.stderr.matches("test.conf").count() == 1, "{outcome:#?}");
        assert_in_force(&outcome.stderr, "delay=40");
    }
}

#[test]
fn a_flood_of_mistakes_costs_ten_lines_and_a_count() {
    let mistakes = format!("{}delay = 40", "dealy = 3\n".repeat(500));
    for outcome in [under(&mistakes, &mut on_ravelin("true", "")), run(&mut on_ravelin("true", &mistakes))] {
        assert_eq!(outcome.assert_says("has 490 more mistakes").stderr.lines().count(), 11, "{outcome:#?}");
    }
    assert_in_force(&under(&mistakes, &mut on_ravelin("true", "help")).stderr, "delay=40");
    assert_eq!(under(&mistakes, &mut ravelin(&["options"])).stderr.matches("unknown option").count(), 500);
}

#[test]
fn a_mistake_for_another_program_bothers_only_the_command() {
    let file = "[other]\ndealy = 3";
    under(file, &mut on_ravelin("true", "")).assert_clean();
    let outcome = under(file, &mut ravelin(&["options", "--for", "true"]));
    assert_eq!(outcome.assert_says("test.conf:2: unknown option").status.code(), Some(1));
}

#[test]
fn a_file_that_cannot_be_used_stops_nothing() {
    let utf16: Vec<u8> = SAMPLE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let named = |path: &str| run(on_ravelin("true", "").env("RAVELIN_CONFIG", path));
    for (outcome, reason) in [
        (under(utf16, &mut on_ravelin("true", "")), "save it as UTF-8"),
        (under("\n".repeat(1 << 20), &mut on_ravelin("true", "")), "256 KiB or more"),
        (named("/no/such/file"), "no such file"),
        (named("/dev/zero"), "not a regular file"),
    ] {
        assert!(outcome.assert_says(reason).status.success() && outcome.stderr.lines().count() == 1);
    }
}

#[test]
fn a_missing_file_costs_one_call() {
    let (folder, library) = (fresh_folder(), release_file("libravelin.so"));
    let mut strace = Command::new("strace");
    strace.args(["-o", "calls", "-E", &format!("LD_PRELOAD={}", library.display()), "true"]);
    run(strace.current_dir(&folder).env_remove("RAVELIN_CONFIG")).assert_clean();
    assert_eq!(text_of(folder.join("calls")).matches("/etc/ravelin.conf").count(), 1);
}

#[test]
fn a_program_runs_on_glibc_when_disabled() {
    for library in ["libravelin.so", "libravelin_checked.so"] {
        let path = release_file(library);
        let program = compile("tests/programs/fleet/disabled.cpp", &["-w", path.to_str().unwrap()]);
        let outcome = under("[disabled]\nenabled = off", &mut on_library(library, program, ""));
        assert_eq!(outcome.assert_clean().stdout, "glibc\n");
    }
    run(&mut daemon(&fresh_folder(), "enabled=off", "overflow")).assert_clean();
}

#[test]
fn an_option_that_cannot_be_honoured_says_so() {
    for (options, warning) in [
        ("context_depth=3", "`context_depth=3` has no effect: it needs `profile=typed`"),
        ("fuzz_leaks", "`fuzz_leaks=on` has no effect: it needs `profile=fuzz`"),
        ("trap_memory=1g", "`trap_memory=1g` has no effect: it needs `profile=trap` or `trap_sample`"),
        ("profile=trap,trap_sample=9", "`trap_sample=9` has no effect"),
        ("profile=trap,explain_faults=off", "`explain_faults=off` has no effect"),
        ("profile=fuzz,guard_rate=90", "`guard_rate=90%` has no effect"),
        ("profile=fuzz,heap_profile=/no/such/file", "`heap_profile` has no effect"),
    ] {
        let outcome = run(&mut on_ravelin("true", options));
        assert!(outcome.assert_says(warning).status.success() && outcome.stderr.lines().count() == 1);
    }
    for options in ["profile=typed,context_depth=3", "trap_sample=9,trap_memory=1g", "profile=fuzz,abort=off"]
    {
        run(&mut on_ravelin("true", options)).assert_clean();
    }
}
