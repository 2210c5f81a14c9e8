//! The command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use lexopt::prelude::*;
use lexopt::{Error, Parser};

const PROFILES: [&str; 7] = ["default", "lean", "strict", "sweep", "typed", "trap", "fuzz"];

const COMMANDS: &str = "run, debug, check, options, status, profile, summary or symbolize";

/// How the command calls itself, to do one thing with the library preloaded. Not for users.
pub const PROBE: &str = "internal-probe";

pub enum Action {
    Help,
    Version,
    Run(Request),
    Debug(Request),
    Check(Choices),
    /// With the program of `--for`.
    Options(Choices, Option<OsString>),
    Status(Processes),
    Profile(ProfileRequest),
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

impl Request {
    /// The same request of another command, with some options on top, as it would be typed into a shell.
    pub fn as_command(&self, name: &str, more_options: &str) -> String {
        let mut words: Vec<&OsStr> = vec!["ravelin".as_ref(), name.as_ref()];
        words.extend(self.choices.library.iter().flat_map(|library| ["-l".as_ref(), &**library]));
        let options = self.choices.options.iter().map(String::as_str).chain([more_options]);
        words.extend(options.filter(|list| !list.is_empty()).flat_map(|list| ["-o", list].map(OsStr::new)));
        words.extend(self.force.then_some(OsStr::new("--force")));
        words.extend(["--".as_ref(), &*self.program]);
        words.extend(self.arguments.iter().map(OsString::as_os_str));
        words.into_iter().map(for_a_shell).collect::<Vec<_>>().join(" ")
    }
}

/// One word, on one line, that cannot drive a terminal.
fn for_a_shell(word: &OsStr) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-=,:+@%".contains(letter);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.into(),
        Some(text) if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

pub struct ProfileRequest {
    pub subject: Subject,
    pub save: Option<PathBuf>,
    pub debug_folders: Vec<PathBuf>,
}

pub enum Subject {
    Process(u32),
    File(PathBuf),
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
            name @ ("run" | "debug" | "check" | "options") => with_choices(parser, name),
            "status" => status(parser),
            "profile" => heap_profile(parser),
            "summary" => with_logs(parser, usize::MAX, Action::Summary),
            "symbolize" => with_logs(parser, 1, Action::Symbolize),
            PROBE => Ok(Action::Probe(parser.value()?.string()?)),
            other => Err(format!("unknown command `{other}`: choose {COMMANDS}").into()),
        },
        other => Err(other.unexpected()),
    }
}

fn with_choices(mut parser: Parser, command: &str) -> Result<Action, Error> {
    let (is_run, takes_program) = (command == "run", matches!(command, "run" | "debug"));
    let (mut choices, mut exec, mut force, mut stand_in) = (Choices::default(), false, false, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('p') | Long("profile") => choices.options.push(profile(&parser.value()?.string()?)?),
            Short('o') | Long("options") => choices.options.push(parser.value()?.string()?),
            Short('l') | Long("library") => choices.library = Some(parser.value()?),
            Long("for") if command == "options" => stand_in = Some(parser.value()?),
            Long("exec") if is_run => exec = true,
            Long("force") if takes_program => force = true,
            Value(program) if takes_program => {
                let arguments = parser.raw_args()?.collect();
                let request = Request { choices, exec, force, program, arguments };
                return Ok(if is_run { Action::Run(request) } else { Action::Debug(request) });
            }
            other => return Err(other.unexpected()),
        }
    }
    match command {
        "check" => Ok(Action::Check(choices)),
        "options" => Ok(Action::Options(choices, stand_in)),
        _ => Err(format!("`{command}` needs a program").into()),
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

fn heap_profile(mut parser: Parser) -> Result<Action, Error> {
    let (mut subject, mut save, mut debug_folders) = (None, None, Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('d') | Long("debug-dir") => debug_folders.push(parser.value()?.into()),
            Long("save") => save = Some(parser.value()?.into()),
            Value(name) if subject.is_none() => {
                subject = Some(name.parse().map_or_else(|_| Subject::File(name.into()), Subject::Process));
            }
            other => return Err(other.unexpected()),
        }
    }
    let subject = subject.ok_or("`profile` needs a process number or a file")?;
    Ok(Action::Profile(ProfileRequest { subject, save, debug_folders }))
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
