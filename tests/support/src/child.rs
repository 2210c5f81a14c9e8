//! A subprocess with a time limit, so that a deadlock fails one test instead of hanging them all.

use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Far more than any build or test takes, even on a busy machine.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(600);

/// A process that is killed when its time is up, or when this value is dropped.
pub struct Running {
    child: Child,
    /// Dropping this calls the watchdog off.
    _watchdog: Sender<()>,
}

/// Starts `command`, for a test that talks to the process while it runs.
pub fn start(command: &mut Command) -> Running {
    let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (watchdog, called_off) = mpsc::channel();
    let (id, name) = (child.id(), format!("{command:?}"));
    thread::spawn(move || {
        if called_off.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
            eprintln!("killed after {TIME_LIMIT:?}: {name}");
            // SAFETY: the call touches no memory.
            unsafe { libc::kill(id as libc::pid_t, libc::SIGKILL) };
        }
    });
    Running { child, _watchdog: watchdog }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}
