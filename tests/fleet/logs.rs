//! Where reports go, in which form, and how often.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ravelin_test_support::{Lack, on_ravelin, release_file, run, skip, start};

use crate::{daemon, daemon_program, fresh_folder, json_lines, ravelin, text_of};

const SIGABRT: i32 = 6;
const REPORT: &str = "ravelin: double free: the 40-byte block";

/// Binds by a short path, since a socket's may have only 107 bytes.
fn listen(name: &str) -> (UnixDatagram, String) {
    let path = format!("{}/ravelin-{}-{name}", std::env::temp_dir().display(), std::process::id());
    let _ = fs::remove_file(&path);
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
    (socket, path)
}

fn receive(socket: &UnixDatagram) -> String {
    let mut datagram = vec![0; 1 << 16];
    let len = socket.recv(&mut datagram).unwrap();
    String::from_utf8(datagram[..len].to_vec()).unwrap()
}

#[test]
fn a_file_is_appended_to_whatever_the_program_closes() {
    let folder = fresh_folder();
    for steps in ["double-free", "chdir close-others close-stderr double-free"] {
        let outcome = run(&mut daemon(&folder, "log='my heap.log'", steps));
        assert_eq!(outcome.assert_signal(SIGABRT).stderr, "");
    }
    assert_eq!(text_of(folder.join("my heap.log")).matches(REPORT).count(), 2);
    assert_eq!(fs::metadata(folder.join("my heap.log")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn each_process_can_have_a_file() {
    let folder = fresh_folder();
    let outcome = run(&mut daemon(&folder, "log=heap.%p,abort=off", "fork pid double-free"));
    assert!(
        text_of(folder.join(format!("heap.{}", outcome.assert_clean().stdout.trim()))).starts_with(REPORT)
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn the_log_outlasts_chroot_or_falls_back() {
    let folder = fresh_folder();
    fs::create_dir(folder.join("jail")).unwrap();
    if !run(daemon(&folder, "", "chroot").env_remove("LD_PRELOAD")).status.success() {
        return skip(Lack::Root, "chroot needs root");
    }
    run(&mut daemon(&folder, "log=./heap.log", "chroot double-free")).assert_signal(SIGABRT);
    assert!(text_of(folder.join("heap.log")).contains(&format!("program {}", daemon_program().display())));
    let outcome = run(&mut daemon(&folder, "log=./heap.log", "chroot close-others double-free"));
    outcome.assert_report("double free").assert_says("heap.log`: no such file or folder");
}

#[test]
fn a_file_that_takes_the_number_of_the_log_is_left_alone() {
    let folder = fresh_folder();
    let steps = "close-others open-data data-everywhere double-free";
    run(&mut daemon(&folder, "log=./heap.log", steps)).assert_signal(SIGABRT);
    assert_eq!(text_of(folder.join("data")), "");
    assert!(text_of(folder.join("heap.log")).starts_with(REPORT));
}

#[test]
fn a_data_file_or_a_client_on_descriptor_2_gets_no_report() {
    let folder = fresh_folder();
    run(&mut daemon(&folder, "", "close-stderr open-data double-free")).assert_signal(SIGABRT);
    assert_eq!(text_of(folder.join("data")), "");
    assert_eq!(run(&mut daemon(&folder, "", "client double-free")).stdout, "received 0\n");
}

#[test]
fn a_log_that_was_put_on_descriptor_2_gets_the_report() {
    for step in ["freopen", "dup2-append", "dup2-kept"] {
        let folder = fresh_folder();
        run(&mut daemon(&folder, "", &format!("{step} double-free"))).assert_signal(SIGABRT);
        assert!(text_of(folder.join("log")).starts_with(REPORT), "{step}");
    }
}

#[test]
fn a_log_that_takes_nothing_neither_stalls_nor_kills() {
    let folder = fresh_folder();
    for step in ["full-pipe", "broken-pipe", "close-stderr"] {
        run(&mut daemon(&folder, "abort=off", &format!("{step} unharmed overflow"))).assert_clean();
    }
    for (log, steps) in [("/dev/full", "unharmed"), ("./heap.log", "no-room unharmed")] {
        let outcome = run(&mut daemon(&folder, &format!("abort=off,log={log}"), steps));
        assert!(outcome.assert_says(REPORT).assert_says("`: it is full").status.success(), "{outcome:#?}");
    }
}

#[test]
fn a_socket_gets_whole_reports_also_after_a_restart() {
    let (first, path) = listen("restart");
    let mut command = daemon(&fresh_folder(), &format!("abort=off,log={path}"), "overflow wait double-free");
    let mut child = start(command.stdin(Stdio::piped()));
    let report = receive(&first);
    assert!(report.starts_with("ravelin: heap overflow") && report.contains("  fingerprint "), "{report}");
    drop(first);
    let (second, _) = listen("restart");
    drop(child.stdin.take());
    assert!(receive(&second).starts_with(REPORT) && child.wait().unwrap().success());
    fs::remove_file(path).unwrap();
}

#[test]
fn a_listener_that_is_stuck_sends_reports_to_standard_error() {
    let (_socket, path) = listen("stuck");
    let mut fillers = Vec::new();
    // A sender's own buffer may fill up before the listener's queue does.
    loop {
        let filler = UnixDatagram::unbound().unwrap();
        filler.set_nonblocking(true).unwrap();
        if std::iter::from_fn(|| filler.send_to(b"x", &path).ok()).count() == 0 {
            break;
        }
        fillers.push(filler);
    }
    let outcome = run(&mut daemon(&fresh_folder(), &format!("log={path}"), "double-free"));
    outcome.assert_report("double free").assert_says("it is full");
    fs::remove_file(path).unwrap();
}

#[test]
fn a_debugger_finds_the_report() {
    let preload = format!("set environment LD_PRELOAD {}", release_file("libravelin.so").display());
    let print = r#"printf "kept: %s", *(char **)&__abort_msg + 4"#;
    let mut gdb = Command::new("gdb");
    gdb.args([
        "-nx",
        "-batch",
        "-ex",
        "set startup-with-shell off",
        "-ex",
        &preload,
        "-ex",
        "run",
        "-ex",
        print,
    ]);
    let outcome = run(gdb.arg("--args").arg(daemon_program()).arg("double-free"));
    assert!(outcome.stdout.contains(&format!("kept: {REPORT}")), "{outcome:#?}");
}

#[test]
fn json_has_the_promised_fields() {
    let outcome = run(&mut daemon(&fresh_folder(), "log_format=json", "pid overflow"));
    let [report] = &json_lines(&outcome.assert_signal(SIGABRT).stderr)[..] else { panic!("{outcome:#?}") };
    let (program, pid) = (daemon_program(), outcome.stdout.trim().parse::<u32>().unwrap());
    let expected = jzon::object! {
        bug: "heap overflow",
        message: format!("the 12-byte block at {} was written past its end", report["address"]),
        size: 12, offset: 12, program: program.to_str(), pid: pid, thread: pid, count: 1,
    };
    for (key, value) in expected.entries() {
        assert_eq!(report[key], *value, "{key}");
    }
    let notes = run(Command::new("readelf").arg("-n").arg(&program)).stdout;
    assert!(notes.contains(&format!("Build ID: {}\n", report["frames"][0]["build_id"])), "{report}");
    assert_eq!(report["frames"][0]["module"], report["program"]);

    // Stored logs and their readers rely on every field that a report has ever had.
    let sample = &json_lines(include_str!("samples/reports.json"))[0];
    for (old, new) in [(sample, report), (&sample["frames"][0], &report["frames"][0])] {
        for (key, value) in old.entries() {
            assert!(new.has_key(key) && new[key].is_string() == value.is_string(), "{key}");
        }
    }
}

#[test]
fn any_program_name_stays_text() {
    let program = fresh_folder().join(OsStr::from_bytes(b"a\"b\\c\n\x1b[2J \xc3\xa9\xff"));
    fs::hard_link(daemon_program(), &program).unwrap();
    let json = run(on_ravelin(&program, "log_format=json").arg("double-free")).stderr;
    assert!(
        json_lines(&json)[0]["program"].as_str().unwrap().ends_with("/a\"b\\c\n\x1b[2J é\\xff"),
        "{json}"
    );
    let text = run(on_ravelin(&program, "").arg("double-free")).stderr;
    assert!(text.contains("/a\"b\\c\\x0a\\x1b[2J é\\xff+0x"), "{text}");
    for (name, report) in [("json", json), ("text", text)] {
        let log = program.with_file_name(name);
        fs::write(&log, report).unwrap();
        let summary = run(ravelin(&["summary"]).arg(log)).stdout;
        assert!(summary.contains("#0 free_twice at ") && !summary.contains('\x1b'), "{summary}");
    }
}

#[test]
fn a_million_repeats_make_seven_reports() {
    let outcome = run(&mut daemon(&fresh_folder(), "abort=off,log_format=json", "repeat 1000000"));
    let counts: Vec<_> = json_lines(&outcome.stderr).iter().map(|report| report["count"].as_u32()).collect();
    assert_eq!(counts, [1, 10, 100, 1000, 10_000, 100_000, 1_000_000].map(Some));
}

#[test]
fn a_forked_child_counts_for_itself() {
    let outcome = run(&mut daemon(&fresh_folder(), "abort=off", "repeat 2 fork repeat 2"));
    assert_eq!(outcome.stderr.matches(", count 1, ").count(), 2, "{outcome:#?}");
}

#[test]
fn a_fingerprint_follows_the_bug_and_not_the_run() {
    let moved = fresh_folder().join("daemon");
    fs::hard_link(daemon_program(), &moved).unwrap();
    let fingerprint = |program: &Path, steps: &[&str]| {
        let outcome = run(on_ravelin(program, "log_format=json").args(steps));
        json_lines(&outcome.stderr)[0]["fingerprint"].to_string()
    };
    let first = fingerprint(&daemon_program(), &["double-free"]);
    assert_eq!(first, fingerprint(&moved, &["double-free"]));
    assert_ne!(first, fingerprint(&moved, &["repeat", "1"]));
    assert_ne!(first, fingerprint(&moved, &["overflow"]));
}

#[test]
fn run_prints_the_whole_report_if_the_program_has_closed_standard_error() {
    let outcome = run(ravelin(&["run"]).arg(daemon_program()).args(["close-stderr", "double-free"]));
    outcome.assert_report("double free").assert_says("noticed in free()").assert_says("#0 free_twice at ");
}

#[test]
fn a_log_that_is_deleted_is_made_anew() {
    let folder = fresh_folder();
    let mut command = daemon(&folder, "log=./heap.log", "pid wait double-free");
    let mut child = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    fs::remove_file(folder.join("heap.log")).unwrap();
    drop(child.stdin.take());
    output.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(SIGABRT));
    assert!(text_of(folder.join("heap.log")).starts_with(REPORT));
}
