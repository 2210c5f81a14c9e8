//! Finds the library, and makes the environment that preloads it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::arguments::{Choices, PROBE};
use crate::failure::Failure;

const LIBRARIES: [(&str, &str); 3] =
    [("plain", "libravelin.so"), ("checked", "libravelin_checked.so"), ("apr", "libravelin_apr.so")];

/// The probe that prints which file `malloc` comes from.
pub const ORIGIN: &str = "origin";

pub struct Preload {
    pub library: PathBuf,
    /// Nothing if `LD_PRELOAD` is to stay as it is.
    list: Option<OsString>,
    options: OsString,
    /// The paths, one on each line, by which the configuration file is to know a probe.
    stand_in: OsString,
    heeds_environment: bool,
}

/// What the library says when it starts.
pub struct InForce {
    /// The options in force.
    pub table: String,
    pub warnings: Vec<String>,
    /// The program has no options of its own compiled in.
    pub is_certain: bool,
}

impl InForce {
    pub fn option(&self, name: &str) -> &str {
        let mut words = self.table.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }
}

impl Preload {
    /// `needed` are the libraries that the program is linked against.
    pub fn new(choices: &Choices, needed: &[String]) -> Result<Self, Failure> {
        let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
        let entries = inherited.as_bytes().split(is_separator).filter(|entry| !entry.is_empty());
        // Two of Ravelin's libraries would make two heaps, one of them unused. So only one is loaded.
        let (ours, others): (Vec<_>, Vec<_>) =
            entries.map(OsStr::from_bytes).partition(|entry| flavour(entry).is_some());
        let linked = needed.iter().find_map(|name| flavour(name.as_ref()));
        let library = match (&choices.library, ours.first()) {
            (Some(chosen), _) => locate(chosen)?,
            (None, Some(entry)) if entry.as_bytes().contains(&b'/') => locate(entry)?,
            (None, entry) => {
                locate(entry.and_then(|entry| flavour(entry)).or(linked).unwrap_or("plain").as_ref())?
            }
        };
        if library.as_os_str().as_bytes().iter().any(is_separator) {
            return Err(Failure::own(format!(
                "LD_PRELOAD cannot hold a path with a space or a colon: move {}",
                library.display()
            )));
        }
        // First in the list, so that its `malloc` wins. Later options win too.
        let list = [&[library.as_os_str()], &others[..]].concat().join(OsStr::new(":"));
        let inherited = env::var_os("RAVELIN_OPTIONS").filter(|text| !text.is_empty());
        let options: Vec<_> = inherited.into_iter().chain(choices.options.iter().map(Into::into)).collect();
        let options = options.join(OsStr::new(","));
        Ok(Self { library, list: Some(list), options, stand_in: OsString::new(), heeds_environment: true })
    }

    /// Makes probes take the sections that `path` would, which runs `binary` in the end.
    pub fn stand_in_for(&mut self, path: &Path, binary: Option<&Path>) {
        let binary = binary.unwrap_or(path);
        let binary = binary.canonicalize().unwrap_or(binary.into());
        self.stand_in = [binary.as_os_str(), path.as_os_str()].join(OsStr::new("\n"));
    }

    /// Makes probes act as a privileged program does, which also goes by its file alone.
    pub fn ignore_environment(&mut self) {
        let binary = self.stand_in.as_bytes().split(|&byte| byte == b'\n').next().unwrap_or_default();
        self.stand_in = OsStr::from_bytes(binary).into();
        (self.options, self.heeds_environment) = (OsString::new(), false);
    }

    /// For a program that has Ravelin built in.
    pub fn pass_options_only(&mut self) {
        self.list = None;
    }

    pub fn apply(&self, command: &mut Command, more_options: &str) {
        command.envs(self.list.iter().map(|list| ("LD_PRELOAD", list)));
        if !more_options.is_empty() {
            command.env("RAVELIN_OPTIONS", self.options_and(more_options));
        } else if !self.options.is_empty() {
            command.env("RAVELIN_OPTIONS", &self.options);
        }
    }

    /// A new line ends any comment or quotation.
    fn options_and(&self, more_options: &str) -> OsString {
        [&self.options, OsStr::new(more_options)].join(OsStr::new("\n"))
    }

    /// A child of this command that runs the named probe on the library alone, with some options on top.
    pub fn probe(&self, name: &str, more_options: &str) -> Result<Command, Failure> {
        let mut command = Command::new(own_path()?);
        command.args([PROBE, name]).stdin(Stdio::null()).env_remove("RAVELIN_RELAY");
        command.env("LD_PRELOAD", &self.library).env("RAVELIN_PROGRAM", &self.stand_in);
        command.env("RAVELIN_OPTIONS", self.options_and(more_options));
        if !self.heeds_environment {
            command.env_remove("RAVELIN_CONFIG");
        }
        Ok(command)
    }

    /// Loads the library once, since the loader goes on without one that it cannot load.
    pub fn try_out(&self) -> Result<InForce, Failure> {
        let output = self.probe(ORIGIN, "help=on")?.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let is_loaded = output.stdout.trim_ascii_end() == self.library.as_os_str().as_bytes();
        let Some((_, table)) = said.split_once("ravelin: options in force").filter(|_| is_loaded) else {
            let library = self.library.display();
            return Err(Failure::own(format!("{library} does not load as Ravelin\n  {said}").trim_end()));
        };
        let messages = said.lines().filter_map(|line| line.strip_prefix("ravelin: ")).map(String::from);
        let (warnings, mistakes): (Vec<_>, Vec<_>) = messages
            .filter(|message| !message.starts_with("options in force"))
            .partition(|message| message.starts_with("warning: "));
        if !mistakes.is_empty() {
            return Err(Failure::own(mistakes.join("\n  ")));
        }
        let rows = table.split_inclusive('\n').skip(1).filter(|line| line.starts_with(' '));
        Ok(InForce { table: rows.collect(), warnings, is_certain: true })
    }
}

fn is_separator(byte: &u8) -> bool {
    b": ".contains(byte)
}

/// Which of Ravelin's libraries a path or soname means.
fn flavour(path: &OsStr) -> Option<&'static str> {
    let name = Path::new(path).file_name()?.as_bytes();
    LIBRARIES.iter().find(|(_, file)| name.starts_with(file.as_bytes())).map(|(flavour, _)| *flavour)
}

fn own_path() -> Result<PathBuf, Failure> {
    env::current_exe().map_err(|error| Failure::own(format!("cannot find my own path in /proc: {error}")))
}

/// Looks beside this command, as in `target/release`, and then wherever `scripts/install` can put it.
fn locate(which: &OsStr) -> Result<PathBuf, Failure> {
    let Some((_, file)) = LIBRARIES.iter().find(|(flavour, _)| which == *flavour) else {
        return Path::new(which).canonicalize().map_err(|error| {
            Failure::own(format!(
                "the library {} is not plain, checked, apr or a file: {error}",
                which.display()
            ))
        });
    };
    let command = own_path()?;
    let beside = command.parent().unwrap_or(&command);
    let prefix = beside.parent().unwrap_or(beside);
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let folders = [beside.to_owned(), prefix.join("lib"), prefix.join("lib64"), prefix.join(multiarch)];
    folders.iter().map(|folder| folder.join(file)).find(|path| path.is_file()).ok_or_else(|| {
        let searched = folders.map(|folder| folder.display().to_string()).join(", ");
        Failure::own(format!("cannot find {file} in {searched}\n  name it with --library PATH"))
    })
}
