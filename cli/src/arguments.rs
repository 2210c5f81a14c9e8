//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use lexopt::prelude::*;
use lexopt::{Error, Parser};

const PROFILES: [&str; 6] = ["default", "lean", "strict", "typed", "trap", "fuzz"];

/// How the command calls itself, to do one thing with the library preloaded. Not for users.
pub const PROBE: &str = "internal-probe";

pub enum Action {
    Help,
    Version,
    Run(Request),
    Check(Choices),
    Options(Choices),
    Symbolize(Option<PathBuf>),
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

pub fn parse() -> Result<Action, Error> {
    let mut parser = Parser::from_env();
    match parser.next()?.ok_or("a command is needed: run, check, options or symbolize")? {
        Short('h') | Long("help") => Ok(Action::Help),
        Short('V') | Long("version") => Ok(Action::Version),
        Value(command) => match command.string()?.as_str() {
            "help" => Ok(Action::Help),
            name @ ("run" | "check" | "options") => with_choices(parser, name),
            "symbolize" => symbolize(parser),
            PROBE => Ok(Action::Probe(parser.value()?.string()?)),
            other => {
                Err(format!("unknown command `{other}`: choose run, check, options or symbolize").into())
            }
        },
        other => Err(other.unexpected()),
    }
}

fn with_choices(mut parser: Parser, command: &str) -> Result<Action, Error> {
    let is_run = command == "run";
    let (mut choices, mut exec, mut force) = (Choices::default(), false, false);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('p') | Long("profile") => choices.options.push(profile(&parser.value()?.string()?)?),
            Short('o') | Long("options") => choices.options.push(parser.value()?.string()?),
            Short('l') | Long("library") => choices.library = Some(parser.value()?),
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
        "options" => Ok(Action::Options(choices)),
        _ => Err("`run` needs a program".into()),
    }
}

fn profile(name: &str) -> Result<String, String> {
    match PROFILES.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(format!("profile={known}")),
        None => Err(format!("unknown profile `{name}`: choose from {}", PROFILES.join(", "))),
    }
}

fn symbolize(mut parser: Parser) -> Result<Action, Error> {
    let mut file = None;
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Value(name) if file.is_none() => file = Some(name),
            other => return Err(other.unexpected()),
        }
    }
    Ok(Action::Symbolize(file.filter(|name| name != "-").map(PathBuf::from)))
}
