//! What the `ravelin` command refuses, and how it says so.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ravelin_test_support::{Lack, Outcome, compile, release_file, run, scratch, skip};

fn ravelin() -> Command {
    Command::new(release_file("ravelin"))
}

fn executable(name: &str, mode: u32, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch("cli").join(name);
    let draft = path.with_extension("draft");
    fs::write(&draft, contents).unwrap();
    // A copy made by another process: a child that another test forks could hold the draft open for writing.
    run(Command::new("cp").arg("--remove-destination").args([&draft, &path])).assert_clean();
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    path
}

fn altered_true(name: &str, mode: u32, alter: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = fs::read("/bin/true").unwrap();
    alter(&mut bytes);
    executable(name, mode, bytes)
}

#[track_caller]
fn assert_fails(outcome: &Outcome, status: i32, message: &str) {
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(status), ""), "{outcome:#?}");
    assert!(outcome.assert_says(message).stderr.starts_with("ravelin: "), "{outcome:#?}");
}

/// Directly, behind one `#!` line, behind two, and behind `env`.
#[track_caller]
fn assert_refused(program: &Path, reason: &str) {
    assert_fails(&run(ravelin().arg("run").arg(program)), 126, &format!("it {reason}"));
    let name = program.file_name().unwrap().to_str().unwrap();
    // Tests run at once, on builds of one source that differ in their folder.
    let id = format!("{}-{name}", program.parent().unwrap().file_name().unwrap().display());
    let inner = executable(&format!("{id}-inner"), 0o755, format!("#! {} -x\n", program.display()));
    let outer = executable(&format!("{id}-outer"), 0o755, format!("#!{}", inner.display()));
    let by_env = executable(&format!("{id}-env"), 0o755, format!("#!/usr/bin/env -S -u A B=1 {name} -x\n"));
    for script in [inner, outer, by_env] {
        let outcome = run(ravelin().arg("run").arg(script).env("PATH", program.parent().unwrap()));
        assert_fails(&outcome, 126, &format!("its interpreter {} {reason}", program.display()));
    }
}

#[test]
fn static_programs() {
    for flag in ["-static", "-static-pie"] {
        assert_refused(&compile("examples/overflow.c", &["-w", flag]), "is statically linked");
    }
}

#[test]
fn programs_with_their_own_malloc() {
    for flag in ["-s", "-fvisibility=hidden"] {
        assert_refused(&compile("tests/programs/cli/own_malloc.c", &[flag]), "has its own malloc");
    }
    let sanitized = compile("examples/overflow.c", &["-w", "-fsanitize=address"]);
    assert_refused(&sanitized, "needs the sanitizer's own malloc");
}

#[test]
fn programs_that_ask_jemalloc_about_their_blocks() {
    let program = compile("tests/programs/compat/jemalloc.c", &["-DLOOKS_UP", "-l:libjemalloc.so.2"]);
    assert_refused(&program, "calls mallctl with `arenas.lookup`");
}

#[test]
fn privileged_programs() {
    assert_refused(&altered_true("setuid", 0o4700, |_| {}), "is setuid");
    assert_refused(&altered_true("setgid", 0o2710, |_| {}), "is setgid");
    let capable = altered_true("capable", 0o700, |_| {});
    // Through `env`, a missing program is a failure like any other.
    if run(Command::new("env").args(["setcap", "cap_net_bind_service+p"]).arg(&capable)).status.success() {
        assert_refused(&capable, "has file capabilities");
    } else {
        skip(Lack::Root, "file capabilities take setcap and root");
    }
}

#[test]
fn foreign_and_damaged_programs() {
    assert_refused(&altered_true("riscv", 0o755, |elf| elf[18] = 243), "is built for another architecture");
    assert_refused(&altered_true("32-bit", 0o755, |elf| elf[4] = 1), "is built for another architecture");
    assert_refused(&altered_true("cut", 0o755, |elf| elf.truncate(100)), "is a damaged ELF file");
    assert_refused(&executable("data", 0o755, b"MZ\0\0"), "is neither an ELF program nor a script");
    let musl = compile("examples/overflow.c", &["-w", "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"]);
    assert_fails(&run(ravelin().arg("run").arg(musl)), 126, "uses musl");
    let looping = executable("loop", 0o755, format!("#!{}/loop\n", scratch("cli").display()));
    assert_fails(&run(ravelin().arg("run").arg(looping)), 126, "form a loop");
}

#[test]
fn ordinary_scripts_run() {
    let body = "grep -q libravelin /proc/$$/maps\n";
    for (name, mode, line) in
        [("plain", 0o755, "#!/bin/sh\n"), ("env", 0o4700, "#!/usr/bin/env sh\n"), ("bare", 0o755, "")]
    {
        run(ravelin().arg("run").arg(executable(name, mode, [line, body].concat()))).assert_clean();
    }
}

#[test]
fn force_runs_with_a_warning() {
    let outcome =
        run(ravelin().args(["run", "--force"]).arg(compile("examples/overflow.c", &["-w", "-static"])));
    assert!(outcome.assert_says("ravelin: warning: it is statically linked").status.success());
}

#[test]
fn mistakes_get_a_message_and_run_nothing() {
    for (line, status, message) in [
        ("", 125, "a command is needed"),
        ("walk", 125, "unknown command `walk`"),
        ("run", 125, "`run` needs a program"),
        ("run --profile", 125, "--profile"),
        ("run --fast echo", 125, "--fast"),
        ("check --force", 125, "--force"),
        ("run --profile strcit echo", 125, "unknown profile `strcit`: choose from default, lean, strict"),
        ("run -o dealy=3 echo", 125, "did you mean `delay`"),
        ("run --library cheked echo", 125, "is not plain, checked, apr or a file"),
        ("run --library /etc/passwd echo", 125, "does not load as Ravelin"),
        ("symbolize /nonexistent", 125, "cannot read /nonexistent"),
        ("run no-such-program", 127, "not found in PATH"),
        ("run /etc/passwd", 126, "Permission denied"),
        ("run /etc", 126, "not a regular file"),
    ] {
        assert_fails(&run(ravelin().args(line.split_whitespace())), status, message);
    }
}

#[test]
fn a_library_that_is_missing_or_cannot_be_named() {
    let lonely = executable("ravelin", 0o755, fs::read(release_file("ravelin")).unwrap());
    assert_fails(&run(Command::new(lonely).arg("check")), 125, "cannot find libravelin.so in ");
    let spaced = executable("a space.so", 0o755, fs::read(release_file("libravelin.so")).unwrap());
    assert_fails(&run(ravelin().args(["check", "-l"]).arg(spaced)), 125, "a path with a space");
}
