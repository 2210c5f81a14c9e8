//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use lexopt::prelude::*;
use lexopt::{Error, Parser};

const PROFILES: [&str; 6] = ["default", "lean", "strict", "typed", "trap", "fuzz"];

const COMMANDS: &str = "run, check, options, status, summary or symbolize";

/// How the command calls itself, to do one thing with the library preloaded. Not for users.
pub const PROBE: &str = "internal-probe";

pub enum Action {
    Help,
    Version,
    Run(Request),
    Check(Choices),
    /// With the program of `--for`.
    Options(Choices, Option<OsString>),
    Status(Processes),
    Summary(Logs),
    Symbolize(Logs),
    Probe(String),
}

/// Which library to preload, and with what options.
#[derive(Default)]
pub struct Choices {
    pub library: Option<OsString>,
    pub options: Vec<String>,
}

pub struct Request {
    pub choices: Choices,
    pub exec: bool,
    pub force: bool,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

#[derive(Default)]
pub struct Processes {
    pub pids: Vec<u32>,
    pub all: bool,
    pub json: bool,
}

#[derive(Default)]
pub struct Logs {
    pub files: Vec<PathBuf>,
    pub debug_folders: Vec<PathBuf>,
}

pub fn parse() -> Result<Action, Error> {
    let mut parser = Parser::from_env();
    match parser.next()?.ok_or(format!("a command is needed: {COMMANDS}"))? {
        Short('h') | Long("help") => Ok(Action::Help),
        Short('V') | Long("version") => Ok(Action::Version),
        Value(command) => match command.string()?.as_str() {
            "help" => Ok(Action::Help),
            name @ ("run" | "check" | "options") => with_choices(parser, name),
            "status" => status(parser),
            "summary" => with_logs(parser, usize::MAX, Action::Summary),
            "symbolize" => with_logs(parser, 1, Action::Symbolize),
            PROBE => Ok(Action::Probe(parser.value()?.string()?)),
            other => Err(format!("unknown command `{other}`: choose {COMMANDS}").into()),
        },
        other => Err(other.unexpected()),
    }
}

fn with_choices(mut parser: Parser, command: &str) -> Result<Action, Error> {
    let is_run = command == "run";
    let (mut choices, mut exec, mut force, mut stand_in) = (Choices::default(), false, false, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('p') | Long("profile") => choices.options.push(profile(&parser.value()?.string()?)?),
            Short('o') | Long("options") => choices.options.push(parser.value()?.string()?),
            Short('l') | Long("library") => choices.library = Some(parser.value()?),
            Long("for") if command == "options" => stand_in = Some(parser.value()?),
            Long("exec") if is_run => exec = true,
            Long("force") if is_run => force = true,
            Value(program) if is_run => {
                let arguments = parser.raw_args()?.collect();
                return Ok(Action::Run(Request { choices, exec, force, program, arguments }));
            }
            other => return Err(other.unexpected()),
        }
    }
    match command {
        "check" => Ok(Action::Check(choices)),
        "options" => Ok(Action::Options(choices, stand_in)),
        _ => Err("`run` needs a program".into()),
    }
}

fn profile(name: &str) -> Result<String, String> {
    match PROFILES.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(format!("profile={known}")),
        None => Err(format!("unknown profile `{name}`: choose from {}", PROFILES.join(", "))),
    }
}

fn status(mut parser: Parser) -> Result<Action, Error> {
    let mut processes = Processes::default();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Long("all") => processes.all = true,
            Long("json") => processes.json = true,
            Value(pid) => processes.pids.push(pid.parse()?),
            other => return Err(other.unexpected()),
        }
    }
    if processes.all != processes.pids.is_empty() {
        return Err("`status` needs either process numbers or --all".into());
    }
    Ok(Action::Status(processes))
}

fn with_logs(mut parser: Parser, most_files: usize, action: fn(Logs) -> Action) -> Result<Action, Error> {
    let mut logs = Logs::default();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('d') | Long("debug-dir") => logs.debug_folders.push(parser.value()?.into()),
            Value(name) if logs.files.len() < most_files => logs.files.push(name.into()),
            other => return Err(other.unexpected()),
        }
    }
    Ok(action(logs))
}
