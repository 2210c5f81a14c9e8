//! `ravelin run`: the program behaves as if it had been started directly, and reports gain names.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdout, Command, Stdio};

use ravelin_test_support::{Running, compile, on_ravelin, output, release_file, root, run, scratch};

fn ravelin(arguments: &[&str]) -> Command {
    let mut command = Command::new(release_file("ravelin"));
    command.args(arguments).env_remove("LD_PRELOAD").env_remove("RAVELIN_OPTIONS");
    command
}

fn shell(script: &str) -> Command {
    ravelin(&["run", "--", "sh", "-c", script])
}

/// Starts a script on pipes, and waits for its first line.
fn start(script: &str) -> (Running, BufReader<ChildStdout>) {
    let mut child = ravelin_test_support::start(shell(script).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_ne!(output.read_line(&mut String::new()).unwrap(), 0);
    (child, output)
}

/// How the line of `examples/overflow.c` that frees the block is named.
fn place_of_free() -> String {
    let source = std::fs::read_to_string(root().join("examples/overflow.c")).unwrap();
    let line = source.lines().position(|line| line.contains("free(")).unwrap() + 1;
    format!("main at {}/examples/overflow.c:{line}\n", root().display())
}

#[test]
fn the_environment_is_kept_and_added_to() {
    let mut command =
        ravelin(&["run", "-p", "strict", "-o", "delay=9", "printenv", "LD_PRELOAD", "RAVELIN_OPTIONS"]);
    let outcome = run(command.env("LD_PRELOAD", "libm.so.6 libdl.so.2").env("RAVELIN_OPTIONS", "entropy=9"));
    let library = release_file("libravelin.so").canonicalize().unwrap();
    let expected = format!("{}:libm.so.6:libdl.so.2\nentropy=9,profile=strict,delay=9\n", library.display());
    assert_eq!(outcome.assert_clean().stdout, expected);
}

#[test]
fn a_nested_run_loads_one_library() {
    let mut command = ravelin(&["run"]);
    let outcome = run(command.arg(release_file("ravelin")).args(["run", "printenv", "LD_PRELOAD"]));
    assert_eq!(outcome.assert_clean().stdout.matches("libravelin").count(), 1);
}

#[test]
fn a_library_that_is_preloaded_or_linked_is_not_displaced() {
    let checked = release_file("libravelin_checked.so").canonicalize().unwrap();
    let outcome = run(ravelin(&["run", "printenv", "LD_PRELOAD"]).env("LD_PRELOAD", &checked));
    assert_eq!(outcome.assert_clean().stdout.trim_end(), checked.to_str().unwrap());

    let linked = compile("examples/overflow.c", &["-w", "-Ltarget/release", "-lravelin_checked"]);
    let outcome = run(ravelin(&["run"]).arg(linked).env("LD_LIBRARY_PATH", checked.parent().unwrap()));
    outcome.assert_report("heap overflow").assert_says("noticed in strcpy");
}

#[test]
fn arguments_and_status_pass_through() {
    let outcome = run(&mut ravelin(&["run", "sh", "-c", "echo \"$0|$1|$2\"; exit 7", "--help", "", "--"]));
    assert_eq!((outcome.stdout.as_str(), outcome.status.code()), ("--help||--\n", Some(7)));
    run(&mut shell("kill -TERM $$")).assert_signal(15);
    run(&mut shell("kill -KILL $$")).assert_signal(9);
}

#[test]
fn signals_reach_the_program() {
    for name in ["HUP", "INT", "TERM", "USR1", "WINCH"] {
        let script = format!(
            "exec perl -e '$SIG{{{name}}} = sub {{ exit 42 }}; $| = 1; print qq(\\n); sleep 1 for 1..300'"
        );
        let (mut child, _output) = start(&script);
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())])).assert_clean();
        assert_eq!(child.wait().unwrap().code(), Some(42), "{name}");
    }
}

#[test]
fn killing_the_command_kills_the_program() {
    let (mut child, mut output) = start("echo; read line; echo survived");
    let input = child.stdin.take();
    child.kill().unwrap();
    child.wait().unwrap();
    drop(input);
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
}

#[test]
fn ignored_signals_and_closed_streams_are_inherited() {
    let show = "grep -E '^Sig(Ign|Blk)' /proc/self/status; $0 $1 test -e /proc/self/fd/0 <&-; echo $?";
    for prelude in ["", "trap '' PIPE CHLD HUP;"] {
        let script = format!("{prelude} $0 $1 {show}");
        let direct = run(Command::new("bash").args(["-c", &script, "env", "--"]));
        let through = run(Command::new("bash").args(["-c", &script]).arg(release_file("ravelin")).arg("run"));
        // `Command` may leave the two signals that glibc keeps for itself ignored, so compare those below.
        let standard = |text: &str| {
            text.lines().map(|line| line[line.len().saturating_sub(7)..].to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(standard(&through.assert_clean().stdout), standard(&direct.stdout));
    }
}

#[test]
fn pipes_end_when_the_program_ends_them() {
    let (mut child, mut output) = start("echo; exec >&-; read line; exit $line");
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
    child.stdin.take().unwrap().write_all(b"3\n").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));

    let (mut child, output) = start("exec yes");
    drop(output);
    assert_eq!(child.wait().unwrap().signal(), Some(13));
}

#[test]
fn a_daemon_does_not_hold_the_command_up() {
    let (mut child, mut output) = start("exec 3<&0; (read line <&3; echo $line) & echo");
    let mut input = child.stdin.take().unwrap();
    assert!(child.wait().unwrap().success());
    input.write_all(b"alive\n").unwrap();
    assert_eq!(std::io::read_to_string(&mut output).unwrap(), "alive\n");
}

#[test]
fn a_terminal_and_job_control_work() {
    let script = root().join("tests/programs/cli/terminal.py");
    let outcome = run(Command::new("python3").arg(script).arg(release_file("ravelin")));
    assert!(outcome.assert_clean().stdout.ends_with("status 41\n"), "{outcome:#?}");
}

#[test]
fn exec_leaves_no_parent() {
    let outcome =
        run(&mut ravelin(&["run", "--exec", "sh", "-c", "grep -q libravelin /proc/$$/maps && echo $PPID"]));
    assert_eq!(outcome.assert_clean().stdout, format!("{}\n", std::process::id()));
}

#[test]
fn frames_get_function_file_and_line() {
    for flags in [&["-w"][..], &["-w", "-no-pie"]] {
        let program = compile("examples/overflow.c", flags);
        run(ravelin(&["run"]).arg(&program)).assert_report("heap overflow").assert_says(&place_of_free());
        run(shell("\"$0\"; true").arg(&program)).assert_says(&place_of_free());
        // Without binutils there is still the symbol table.
        run(ravelin(&["run"]).arg(&program).env("PATH", "/nonexistent")).assert_says("main in overflow\n");
    }
}

#[test]
fn a_report_never_goes_to_a_socket_of_the_program() {
    let program = compile("tests/programs/cli/reuses_relay.c", &["-w"]);
    let outcome = run(ravelin(&["run", "-o", "abort=off"]).arg(program));
    assert_eq!(outcome.assert_says("ravelin: invalid free").stdout, "nothing\n");
}

#[test]
fn symbolize_names_the_frames_of_a_log_and_keeps_the_rest() {
    let report = run(&mut on_ravelin(compile("examples/overflow.c", &["-w"]), "")).stderr;
    let logged: String = report.lines().map(|line| format!("Jan 1 host server[9]:{line}\n")).collect();
    let rest = b"\xff\r\n    #0 /gone+0xzz\nno newline";
    let log = scratch("cli").join("log");
    std::fs::write(&log, [logged.as_bytes(), rest].concat()).unwrap();
    let output = output(ravelin(&["symbolize"]).arg(&log)).stdout;
    assert!(output.ends_with(rest));
    let output = String::from_utf8_lossy(&output);
    assert!(output.contains(&place_of_free()), "{output}");
    assert!(logged.lines().zip(output.lines()).all(|(before, after)| after.starts_with(before)));
}
