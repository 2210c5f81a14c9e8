//! What an operator relies on. Whatever needs `/etc`, `/dev/log` or all processes is in `suites/operating.sh`.

mod background;
mod configuration;
#[path = "../isolation/mod.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod isolation;
mod logs;
mod reading;
mod status;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jzon::JsonValue;
use ravelin_test_support::{compile, on_ravelin, release_file, scratch};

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

fn text_of(file: impl AsRef<Path>) -> String {
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.as_ref().display()))
}

fn json_lines(text: &str) -> Vec<JsonValue> {
    text.lines().map(|line| jzon::parse(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}
