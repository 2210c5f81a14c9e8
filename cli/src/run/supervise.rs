//! Stays as the program's parent: passes on signals and the exit status, and names the frames of reports.
//!
//! The program keeps this process's standard streams and process group, so pipes and terminals see no
//! difference. The library sends a copy of each report through a socket.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus};
use std::thread;

use crate::failure::Failure;
use crate::logs::report::{self, BYSTANDER, Frame, Report, STACKS};
use crate::logs::symbols::Symbols;
use crate::sys::files;
use crate::sys::signals::{self, Change, Signal};

/// `debug_command` is what to suggest after a crash.
pub fn supervise(mut command: Command, debug_command: &str) -> Result<i32, Failure> {
    let (ours, theirs) = {
        let (ours, theirs) = UnixStream::pair()?;
        (
            UnixStream::from(files::move_up(ours.into(), false)?),
            File::from(files::move_up(theirs.into(), true)?),
        )
    };
    command.env("RAVELIN_RELAY", format!("{}:{}", theirs.as_raw_fd(), theirs.metadata()?.ino()));

    signals::block_all();
    let child = start(command)?;
    drop(theirs);
    files::let_go_of_inherited();

    let (status, was_bystander) = thread::scope(|scope| {
        // Without a thread the reports are still on standard error, only without names.
        let namer = thread::Builder::new().spawn_scoped(scope, || name_frames(&ours));
        let status = wait(child).status;
        // What was sent is still read, but a daemon that lives on does not hold this process up.
        let _ = ours.shutdown(Shutdown::Read);
        signals::unblock_interrupts();
        (status, namer.is_ok_and(|namer| namer.join().unwrap_or(false)))
    });
    if was_bystander {
        let _ = writeln!(io::stderr(), "  to stop at the access: {debug_command}");
    } else if signals::is_or_tells_of_fault(status) {
        let ending = signals::describe(status);
        let _ = writeln!(
            io::stderr(),
            "ravelin: the program {ending}\n  to look for a heap bug behind that: {debug_command}"
        );
    }
    Ok(signals::end_like(status))
}

/// Returns the child's number, for [`wait`]. All signals are blocked.
pub fn start(mut command: Command) -> Result<u32, Failure> {
    signals::die_with_parent(&mut command);
    Ok(command.spawn().map_err(|error| Failure::cannot_run(command.get_program().as_ref(), &error))?.id())
}

pub struct Ending {
    pub status: ExitStatus,
    /// The last signal that asked this process to end. The child has had it too.
    pub interruption: Option<Signal>,
}

pub fn wait(child: u32) -> Ending {
    let (mut told_to_stop, mut stopped, mut interruption) = (false, None, None);
    loop {
        let signal = signals::pass_on_next(child);
        told_to_stop |= signal.is_some_and(Signal::is_job_stop);
        interruption = signal.filter(|signal| signal.is_interruption()).or(interruption);
        while let Some(change) = signals::poll(child) {
            match change {
                Change::Ended(status) => return Ending { status, interruption },
                Change::Stopped(signal) => stopped = Some(signal),
                Change::Continued => stopped = None,
            }
        }
        // The shell waits for this process to stop. But whoever stops only the program will wake only it.
        if let Some(signal) = stopped.filter(|signal| told_to_stop || signal.is_job_stop()) {
            (told_to_stop, stopped) = (false, None);
            signal.take_default_action();
        }
    }
}

/// Returns whether the last report's stack was a bystander's.
fn name_frames(reports: impl Read) -> bool {
    /// The library sends this before a report that it did not write to this process's standard error.
    const UNSEEN: &str = "ravelin-unseen";
    let (mut symbols, mut stack) = (Symbols::default(), 0);
    let (mut is_unseen, mut next_is_unseen, mut is_bystander) = (false, false, false);
    for line in BufReader::new(reports).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let text = if line == UNSEEN {
            next_is_unseen = true;
            continue;
        } else if let Some((_, json)) = report::split_json(&line) {
            next_is_unseen = false;
            let report = Report::of_json(&json);
            is_bystander = report.is_bystander;
            format!("ravelin: {}{}", report.head(), symbols.describe_stacks(&report))
        } else if let Some((depth, frame)) = Frame::of_line(&line) {
            let heading = match (depth, is_unseen, STACKS[stack].1) {
                (0, false, "") if is_bystander => format!("  the stack, by name:\n{BYSTANDER}\n"),
                (0, false, "") => "  the stack, by name:\n".into(),
                (0, false, event) => format!("  {event}, by name:\n"),
                _ => String::new(),
            };
            format!("{heading}    #{depth} {}\n", symbols.describe(&frame))
        } else {
            if !line.starts_with(' ') {
                (stack, is_unseen, is_bystander) = (0, std::mem::take(&mut next_is_unseen), false);
            }
            is_bystander |= line == BYSTANDER;
            stack = report::heading(&line).unwrap_or(stack);
            if is_unseen { format!("{line}\n") } else { continue }
        };
        let _ = io::stderr().write_all(text.as_bytes());
    }
    is_bystander
}
