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
    list: OsString,
    options: OsString,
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
        Ok(Self { library, list, options: options.join(OsStr::new(",")) })
    }

    pub fn apply(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.list);
        if !self.options.is_empty() {
            command.env("RAVELIN_OPTIONS", &self.options);
        }
    }

    /// A child of this command that runs the named probe on the library alone.
    pub fn probe(&self, name: &str) -> Result<Command, Failure> {
        let mut command = Command::new(own_path()?);
        command.args([PROBE, name]).stdin(Stdio::null()).env_remove("RAVELIN_RELAY");
        command.env("LD_PRELOAD", &self.library).env("RAVELIN_OPTIONS", &self.options);
        Ok(command)
    }

    /// Loads the library once, since the loader goes on without one that it cannot load. Returns the
    /// table of options in force.
    pub fn try_out(&self) -> Result<String, Failure> {
        let mut options = self.options.clone();
        options.push(",help=on");
        let output = self.probe(ORIGIN)?.env("RAVELIN_OPTIONS", options).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let library = self.library.display();
        match said.split_once("ravelin: options in force") {
            Some((before, table))
                if output.stdout.trim_ascii_end() == self.library.as_os_str().as_bytes() =>
            {
                let mistakes: Vec<_> =
                    before.lines().filter_map(|line| line.strip_prefix("ravelin: ")).collect();
                if mistakes.is_empty() {
                    Ok(table.split_once('\n').unwrap_or_default().1.to_owned())
                } else {
                    Err(Failure::own(mistakes.join("\n  ")))
                }
            }
            _ => Err(Failure::own(format!("{library} does not load as Ravelin\n  {said}").trim_end())),
        }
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
