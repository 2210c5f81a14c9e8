//! Sends a report where the options say, or else to standard error.

use core::fmt::{self, Write};

use super::buffer::Buffer;
use super::finding::Finding;
use super::{Stderr, json, text};
use crate::options::{LogFormat, Path, Settings};
use crate::sys::os::{log, module, process, relay};

/// The facility `user` and the severity `crit`.
const SYSLOG_PRIORITY: u8 = 10;

/// Call this at start-up, before the program can close its files or lose the right to open them.
pub(crate) fn open_log(settings: &Settings) -> Result<(), i32> {
    // A probe of the command stands in for another program, whose log it must not create.
    if settings.log.is("stderr") || process::trusted_variable(b"RAVELIN_PROGRAM").is_some() {
        return Ok(());
    }
    // This remembers the path, which cannot be read after `chroot`.
    module::program_path();
    // A file for each process would litter its folder with empty ones.
    if settings.log.is_per_process() {
        return Ok(());
    }
    let outcome = with_path(&settings.log, &|path| log::hold(path));
    // A machine's configuration reaches programs that run before any logger does, or as other users.
    if let Err(number) = outcome
        && !settings.log.is_from_file()
    {
        let _ = writeln!(Stderr::new(), "ravelin: warning: {}", Unwritable("log", &settings.log, number));
    }
    outcome
}

fn with_path(log: &Path, work: &dyn Fn(&core::ffi::CStr) -> Result<(), i32>) -> Result<(), i32> {
    if log.is("syslog") { work(log::SYSLOG) } else { log.with_expanded(work) }
}

/// Writes one report. Without `settings`, no heap has started.
#[inline(never)]
pub(crate) fn publish(finding: &Finding<'_>, settings: Option<&Settings>, is_fatal: bool) {
    let log = settings.map(|settings| &settings.log).filter(|log| !log.is("stderr"));
    let deliver = |report: &[u8]| {
        let refusal =
            log.and_then(|log| Some((log, with_path(log, &|path| log::append(path, report)).err()?)));
        let is_on_stderr = (log.is_none() || refusal.is_some()) && log::to_stderr(report);
        if let Some((log, number)) = refusal {
            let _ = writeln!(Stderr::new(), "ravelin: warning: {}", Unwritable("log", log, number));
        }
        relay::send(report, is_on_stderr);
        if is_fatal {
            log::leave_for_core_dump(report);
        }
    };
    let mut out = Buffer::new(&deliver);
    if log.is_some_and(|log| log.is("syslog")) {
        let _ = write!(out, "<{SYSLOG_PRIORITY}>ravelin[{}]: ", process::id());
    }
    let _ = match settings.map_or(LogFormat::Text, |settings| settings.log_format) {
        LogFormat::Text => text::write(&mut out, finding, settings),
        LogFormat::Json => json::write(&mut out, finding),
    };
}

/// Writes text that belongs with the last report.
#[cfg(all(feature = "std", not(fuzzing)))]
pub(super) fn publish_note(settings: &Settings, write: &dyn Fn(&mut dyn Write) -> fmt::Result) {
    let deliver = |note: &[u8]| {
        if settings.log.is("stderr") || with_path(&settings.log, &|path| log::append(path, note)).is_err() {
            log::to_stderr(note);
        }
    };
    let mut out = Buffer::new(&deliver);
    if settings.log.is("syslog") {
        let _ = write!(out, "<{SYSLOG_PRIORITY}>ravelin[{}]: ", process::id());
    }
    let _ = write(&mut out);
}

/// Says which option's path could not be written, and gives the system's number for the reason.
pub(crate) struct Unwritable<'a>(pub(crate) &'a str, pub(crate) &'a Path, pub(crate) i32);

impl fmt::Display for Unwritable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(option, path, number) = *self;
        write!(out, "cannot write to `{option}={path}`: {}", process::Reason(number))
    }
}
