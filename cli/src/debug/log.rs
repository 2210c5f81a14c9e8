//! The file that collects one run's reports. Unlike a socket, it also reaches a child that has closed its files.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::OpenOptionsExt;
use std::{env, io};

use crate::failure::Failure;
use crate::logs::report::{Report, split_json};

/// The file goes with this value.
pub struct Log(String);

impl Log {
    pub fn new() -> Result<Self, Failure> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-".contains(letter);
        // The path must stand in a list of options as it is.
        let fits =
            |folder: &String| folder.starts_with('/') && folder.len() < 200 && folder.chars().all(is_plain);
        let folder = env::var("TMPDIR").ok().filter(fits).unwrap_or("/tmp".into());
        let path = format!("{folder}/ravelin-debug-{:016x}", RandomState::new().hash_one(()));
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Ok(_) => Ok(Self(path)),
            Err(error) => Err(Failure::own(format!(
                "cannot create a file in {folder}: {error}\n  name another folder in TMPDIR"
            ))),
        }
    }

    /// The options that send reports here.
    pub fn options(&self) -> String {
        format!("log={},log_format=json", self.0)
    }

    pub fn reports(&self) -> io::Result<Vec<Report>> {
        let bytes = fs::read(&self.0)?;
        Ok(String::from_utf8_lossy(&bytes)
            .lines()
            .filter_map(|line| Some(Report::of_json(&split_json(line)?.1)))
            .collect())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
