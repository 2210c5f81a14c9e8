//! Finds the files that can name a frame.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::report::Frame;
use crate::elf;
use crate::failure::Failure;

/// Where distributions install debug files.
const BY_BUILD_ID: &str = "/usr/lib/debug/.build-id";

/// The files in the user's folders, each with its build ID.
#[derive(Default)]
pub struct DebugFiles(Vec<(PathBuf, Option<String>)>);

impl DebugFiles {
    pub fn under(folders: &[PathBuf]) -> Result<Self, Failure> {
        let mut files = Vec::new();
        for folder in folders {
            let unreadable = |error| Failure::own(format!("cannot read {}: {error}", folder.display()));
            folder.metadata().map_err(unreadable)?;
            let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_file()) {
                files.push((entry.path().to_owned(), elf::build_id(entry.path())));
            }
        }
        Ok(Self(files))
    }

    /// A file of another build would give wrong names, so none is taken. Text frames have only a name to go by.
    pub fn for_frame(&self, frame: &Frame) -> Vec<PathBuf> {
        let module = path_of(&frame.module);
        let own_id = module.is_file().then(|| elf::build_id(&module));
        let wanted = frame.build_id.clone().or(own_id.clone().flatten());
        let is_wanted = |(path, id): &&(PathBuf, Option<String>)| match &wanted {
            Some(_) => *id == wanted,
            None => [path.file_name(), path.file_stem()].contains(&module.file_name()),
        };
        let mut files: Vec<_> = self.0.iter().filter(is_wanted).map(|(path, _)| path.clone()).collect();
        if own_id.as_ref() == Some(&wanted) {
            files.push(module);
        }
        let is_hex = |id: &&str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some((head, tail)) = wanted.as_deref().filter(is_hex).and_then(|id| id.split_at_checked(2)) {
            files.extend(
                Some(Path::new(BY_BUILD_ID).join(format!("{head}/{tail}.debug")))
                    .filter(|path| path.is_file()),
            );
        }
        files
    }
}

/// A report writes each byte of a path that is not text as `\xNN`.
fn path_of(module: &str) -> PathBuf {
    if Path::new(module).exists() {
        return module.into();
    }
    let mut pieces = module.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece
            .split_at_checked(2)
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)))
        {
            Some((byte, rest)) => bytes.extend([&[byte], rest.as_bytes()].concat()),
            None => bytes.extend([b"\\x", piece.as_bytes()].concat()),
        }
    }
    OsString::from_vec(bytes).into()
}
