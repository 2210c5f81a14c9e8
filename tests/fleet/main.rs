//! What an operator relies on. Whatever needs `/etc`, `/dev/log` or all processes is in `suites/operating.sh`.

mod background;
mod configuration;
#[path = "../isolation/mod.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod isolation;
mod logs;
mod profile;
mod reading;
mod status;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jzon::JsonValue;
use ravelin_test_support::{Lack, Running, compile, on_ravelin, release_file, run, scratch, skip, start};

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

/// An empty folder of the calling test's own.
fn fresh_folder() -> PathBuf {
    let name = format!("fleet/{}", std::thread::current().name().unwrap().replace("::", "-"));
    fs::remove_dir_all(scratch(&name)).unwrap();
    scratch(&name)
}

fn daemon_program() -> PathBuf {
    compile("tests/programs/fleet/daemon.c", &["-w", "-Wl,--build-id"])
}

/// Takes the steps of `daemon.c` in `folder`.
fn daemon(folder: &Path, options: &str, steps: &str) -> Command {
    let mut command = on_ravelin(daemon_program(), options);
    command.args(steps.split(' ')).current_dir(folder);
    command
}

fn ravelin(arguments: &[&str]) -> Command {
    let mut command = Command::new(release_file("ravelin"));
    command.args(arguments).env_remove("LD_PRELOAD").env_remove("RAVELIN_OPTIONS");
    command
}

/// Starts a program that prints a line and then waits for input, and lets it get there.
fn waiting(command: &mut Command) -> Running {
    let mut child = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    assert_ne!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 0);
    child
}

/// Yama lets only root read a process that is not a descendant. The kernel is asked, and not the command.
fn may_read_others() -> bool {
    let open = format!(": </proc/{}/mem", std::process::id());
    let may = run(Command::new("sh").args(["-c", &open])).status.success();
    if !may {
        skip(Lack::Root, "this user may not read other processes");
    }
    may
}

fn text_of(file: impl AsRef<Path>) -> String {
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.as_ref().display()))
}

fn json_lines(text: &str) -> Vec<JsonValue> {
    text.lines().map(|line| jzon::parse(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}
