//! `ravelin check`.

mod bugs;
mod fallbacks;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::Output;

use bugs::{BUGS, Bug};

use crate::arguments::Choices;
use crate::failure::Failure;
use crate::preload::{ORIGIN, Preload};
use crate::sys::{heap, signals};

/// The kind of message by which the library says that it falls back.
const WARNING: &str = "warning";

/// Deliberate bugs belong in no log of the machine's.
const KEEP_TO_ITSELF: &str = "log=stderr,log_format=text,heap_profile=none";

pub fn check(choices: &Choices) -> Result<i32, Failure> {
    let preload = Preload::new(choices, &[])?;
    let in_force = preload.try_out()?;
    let option = |name: &str| in_force.option(name);
    let mut out = io::stdout().lock();
    writeln!(out, "library: {}\nprofile: {}\n\nHeap bugs", preload.library.display(), option("profile"))?;

    let (mut stopped, mut below_default, mut warnings) = (0, false, BTreeSet::new());
    for bug in &BUGS {
        let output = preload.probe(bug.name, KEEP_TO_ITSELF)?.output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        warnings
            .extend(messages(&stderr).filter(|(kind, _)| *kind == WARNING).map(|(_, text)| text.to_owned()));
        let verdict = judge(bug, &output);
        stopped += usize::from(verdict.is_ok());
        below_default |= verdict.is_err() && bug.needs.is_none();
        let verdict = verdict.map_or_else(|missed| missed, |how| format!("stopped: {how}"));
        writeln!(out, "  {:<29} {verdict}", bug.name)?;
    }

    writeln!(out, "\nThis machine")?;
    let mechanisms = fallbacks::survey(option);
    for (name, state) in &mechanisms {
        let state = state.map_or_else(|fallback| format!("FALLBACK: {fallback}"), str::to_owned);
        writeln!(out, "  {name:<29} {state}")?;
    }
    for warning in &warnings {
        writeln!(out, "  {:<29} FALLBACK: {warning}", "the library warns")?;
    }
    let fallbacks = warnings.len() + mechanisms.iter().filter(|(_, state)| state.is_err()).count();
    writeln!(out, "\n{stopped} of {} bugs stopped; fallbacks in use: {fallbacks}", BUGS.len())?;
    Ok(below_default.into())
}

/// The library's lines of the form `ravelin: <kind>: <text>`.
fn messages(stderr: &str) -> impl Iterator<Item = (&str, &str)> {
    stderr.lines().filter_map(|line| line.strip_prefix("ravelin: ")?.split_once(": "))
}

/// How the bug was stopped, or else what happened.
fn judge(bug: &Bug, output: &Output) -> Result<String, String> {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    match messages(&stderr).map(|(kind, _)| kind).find(|kind| *kind != WARNING) {
        Some(kind) if output.status.success() => Ok(format!("reported as {kind}, and the program went on")),
        Some(kind) => Ok(format!("reported as {kind}")),
        None if signals::is_fault(output.status) => Ok("the access faulted".to_owned()),
        None if !output.status.success() => {
            Err(format!("NOT TESTED: the child ended with {}", output.status))
        }
        None if !stdout.is_empty() => Ok(stdout.trim_end().to_owned()),
        None => Err(bug.needs.map_or("MISSED".to_owned(), |needs| format!("not stopped: needs {needs}"))),
    }
}

/// Runs in the child, on the library.
pub fn probe(name: &str) -> Result<i32, Failure> {
    signals::dump_no_core();
    let said = match BUGS.iter().find(|bug| bug.name == name) {
        Some(bug) => (bug.commit)().map(str::as_bytes),
        None if name == ORIGIN => heap::origin(),
        None => return Err(Failure::own(format!("no probe is named `{name}`"))),
    };
    if let Some(text) = said {
        io::stdout().write_all(&[text, b"\n"].concat())?;
    }
    if name == ORIGIN {
        heap::exit_without_destructors();
    }
    Ok(0)
}
