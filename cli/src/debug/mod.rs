//! `ravelin debug`: runs a program under each setting that stops at a bad access, until one does.

mod evidence;
mod input;
mod log;
mod trial;

use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use evidence::{Evidence, Find, Worth};
use input::Input;
use log::Log;
use trial::Trial;

use crate::arguments::Request;
use crate::failure::Failure;
use crate::logs::report::printable;
use crate::logs::symbols::Symbols;
use crate::run::{Launch, supervise};
use crate::sys::signals;

const FOUND: i32 = 1;
const UNEXPLAINED: i32 = 2;

fn say(text: &str) {
    let _ = writeln!(io::stderr(), "ravelin: {text}");
}

pub fn debug(request: &Request) -> Result<i32, Failure> {
    let mut input = Input::of_this_process();
    let launch = Launch::prepare(request)?;
    if launch.in_force.option("locked") == "on" {
        return Err(Failure::own(
            "the configuration file locks this program's options\n  name another in RAVELIN_CONFIG, such as /dev/null",
        ));
    }
    let (name, runs) = (printable(&request.program.to_string_lossy()), Trial::ALL.len());
    say(&format!(
        "running {name} up to {runs} times with the same input, until one run stops at a heap bug\n  whatever the program does, it does each time"
    ));
    for pipe in request.arguments.iter().map(Path::new).filter(|path| is_other_pipe(path)) {
        say(&format!("warning: {} is a pipe, which only the first run can read", pipe.display()));
    }

    signals::block_all();
    let (mut evidence, mut interruption) = (Evidence::default(), None);
    for (number, trial) in (1..).zip(Trial::ALL) {
        say(&format!("run {number} of {runs}: {}", trial.purpose()));
        let log = Log::new()?;
        let mut command = launch.command(&format!("{},{}", trial.options(&launch.in_force), log.options()));
        command.stdin(input.for_a_run()?).env_remove("RAVELIN_RELAY");
        let ending = supervise::wait(supervise::start(command)?);
        let reports = log.reports()?;
        interruption = ending.interruption;
        if interruption.is_none() || !reports.is_empty() {
            say(&format!("run {number}: {}", printable_lines(&evidence.add(trial, ending.status, reports))));
        }
        if interruption.is_some() || evidence.is_complete() {
            break;
        }
    }
    signals::unblock_interrupts();

    let status = match &evidence.best {
        Some(find) => present(find, request, &launch),
        None if interruption.is_some() => 0,
        None if evidence.has_crashed => {
            say(
                "no heap bug was found, but the program crashed\n  a null pointer, or an overflow on the stack or within a block, needs a debugger or a sanitizer",
            );
            UNEXPLAINED
        }
        None => {
            say("no heap bug was found");
            0
        }
    };
    Ok(interruption.map_or(status, signals::end_by))
}

/// Standard input is played again, under any name.
fn is_other_pipe(path: &Path) -> bool {
    let is_stdin = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].map(Path::new).contains(&path);
    !is_stdin && path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Prints the one report, and returns the exit status.
fn present(Find { report, worth, trial }: &Find, request: &Request, launch: &Launch) -> i32 {
    let caveat = match worth {
        Worth::Unconfirmed => {
            say(
                "no heap bug is certain. The read below passes the end of its block, but only the tight alignment makes\n  it fault: it is a bug, unless the code reads whole aligned words on purpose",
            );
            ""
        }
        Worth::Afterwards | Worth::AfterwardsWithOrigin => {
            "  no run stopped at the access. Look for what writes to this block, or raise vm.max_map_count to guard more\n"
        }
        Worth::Culprit | Worth::CulpritWithOrigin => "",
    };
    let again = request.as_command("run", &trial.options(&launch.in_force));
    let stacks = Symbols::default().describe_stacks(report);
    say(&format!("{}{stacks}{caveat}  to see this again: {again}", report.head()));
    if *worth == Worth::Unconfirmed { UNEXPLAINED } else { FOUND }
}
