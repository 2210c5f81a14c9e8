//! Runs a program on Ravelin and judges how it ended.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::child::{TIME_LIMIT, start};
use crate::release_file;

const SIGABRT: i32 = 6;

/// A command that runs `program` with `libravelin.so` preloaded.
pub fn on_ravelin(program: impl AsRef<OsStr>, options: &str) -> Command {
    on_library("libravelin.so", program, options)
}

/// A command that runs `program` with one of the release libraries preloaded.
pub fn on_library(library: &str, program: impl AsRef<OsStr>, options: &str) -> Command {
    let mut command = Command::new(program);
    command.env("LD_PRELOAD", release_file(library)).env("RAVELIN_OPTIONS", options);
    command
}

/// `Command::output` with a time limit. It sets all three streams: to choose them, use [`start`].
pub fn output(command: &mut Command) -> Output {
    let mut child = start(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let streams = [collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap())];
    let status = child.wait().unwrap();
    drop(child);
    let [stdout, stderr] = streams.map(|stream| {
        let bytes = stream.recv_timeout(TIME_LIMIT);
        bytes.unwrap_or_else(|_| panic!("{command:?} ended with {status}, but a child of it hangs"))
    });
    Output { status, stdout, stderr }
}

fn collect(mut stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        sender.send(bytes)
    });
    receiver
}

/// Runs `command` to its end, as [`output`] does.
pub fn run(command: &mut Command) -> Outcome {
    let output = output(command);
    Outcome {
        command: format!("{command:?}"),
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// How a subprocess ended.
#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The program exited with 0, and Ravelin had nothing to say.
    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        assert!(self.status.success() && !self.stderr.contains("ravelin:"), "{self:#?}");
        self
    }

    /// The program succeeded, and Ravelin said only that `memory_limit`, with this value, refused a block.
    #[track_caller]
    pub fn assert_met_limit(&self, limit: &str) -> &Self {
        self.assert_says(&format!("ravelin: warning: `memory_limit={limit}` refused a block of "));
        assert!(self.status.success() && self.stderr.matches("ravelin:").count() == 1, "{self:#?}");
        self
    }

    /// The program aborted after a report whose first line starts `ravelin: <bug>`.
    #[track_caller]
    pub fn assert_report(&self, bug: &str) -> &Self {
        let first = self.stderr.lines().find_map(|line| line.strip_prefix("ravelin: "));
        assert!(first.is_some_and(|line| line.starts_with(bug)), "expected a report of {bug:?}: {self:#?}");
        self.assert_signal(SIGABRT)
    }

    /// The program was ended by `signal`.
    #[track_caller]
    pub fn assert_signal(&self, signal: i32) -> &Self {
        assert_eq!(self.status.signal(), Some(signal), "{self:#?}");
        self
    }

    /// The number that the program printed as `name=...`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> usize {
        let value =
            self.stdout.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }

    /// Standard error holds `text`.
    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr: {self:#?}");
        self
    }
}
