//! Decides whether preloading would protect a program. Each `Err(String)` is the reason why not.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use crate::elf::{self, Linkage};
use crate::failure::Failure;
use crate::sys::files;

/// The kernel reads this much of a `#!` line.
const HEAD: u64 = 256;
/// More than the kernel follows, since `env` may be among them.
const MOST_INTERPRETERS: usize = 10;
const SETUID: u32 = 0o4000;
/// Without the group's execute bit, the setgid bit means something else.
const SETGID: u32 = 0o2010;
const SANITIZERS: [&str; 6] =
    ["libasan.", "libtsan.", "liblsan.", "libhwasan.", "libclang_rt.asan", "libclang_rt.tsan"];

const LINK_INSTEAD: &str = "\n  link it against libravelin instead";

/// The file that a shell would run for `name`.
pub fn find(name: &OsStr) -> Result<PathBuf, Failure> {
    let candidates: Vec<PathBuf> = if name.as_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        let search = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        let folders = env::split_paths(&search).map(|folder| Path::new(".").join(folder));
        folders.map(|folder| folder.join(name)).filter(|path| path.is_file()).collect()
    };
    let mut error = io::Error::new(io::ErrorKind::NotFound, "not found in PATH");
    for path in candidates {
        match files::check_executable(&path) {
            Ok(()) => return Ok(path),
            Err(refused) => error = refused,
        }
    }
    Err(Failure::cannot_run(name.as_ref(), &error))
}

/// The binary that the kernel ends up loading.
pub struct Program {
    /// How messages call it.
    subject: String,
    pub path: PathBuf,
    pub linkage: Linkage,
}

/// Follows `#!` lines from `path` to a binary.
pub fn examine(path: &Path) -> Result<Program, String> {
    let (mut path, mut subject) = (path.to_owned(), "it".to_owned());
    for _ in 0..MOST_INTERPRETERS {
        let unreadable = |error: io::Error| format!("{subject} cannot be examined: {error}");
        files::check_executable(&path).map_err(unreadable)?;
        if let Some(privilege) = privilege(&path) {
            return Err(format!(
                "{subject} {privilege}, and the loader ignores LD_PRELOAD when a program gains privileges\
                 {LINK_INSTEAD}, or use /etc/ld.so.preload"
            ));
        }
        let head = head(&path).map_err(unreadable)?;
        if head.starts_with(elf::MAGIC) {
            if !elf::is_native(&head) {
                return Err(format!(
                    "{subject} is built for another architecture than {}",
                    env::consts::ARCH
                ));
            }
            let linkage = Linkage::read(File::open(&path).map_err(unreadable)?)
                .map_err(|error| format!("{subject} is a damaged ELF file: {error}"))?;
            return Ok(Program { subject, path, linkage });
        }
        path =
            interpreter(&head).ok_or_else(|| format!("{subject} is neither an ELF program nor a script"))?;
        subject = format!("its interpreter {}", path.display());
    }
    Err("its `#!` lines form a loop".to_owned())
}

impl Program {
    pub fn accepts(&self, library: &Linkage) -> Result<(), String> {
        let Self { subject, linkage, .. } = self;
        let Some(loader) = &linkage.loader else {
            return Err(format!("{subject} is statically linked, so nothing reads LD_PRELOAD{LINK_INSTEAD}"));
        };
        if loader.contains("ld-musl") && library.uses_glibc() {
            return Err(format!("{subject} uses musl, and this library is built for glibc"));
        }
        if linkage.defines_malloc {
            return Err(format!("{subject} has its own malloc, which wins over a preloaded one"));
        }
        if let Some(control) = linkage.jemalloc_control {
            return Err(format!(
                "{subject} calls mallctl with `{control}`, which needs jemalloc's own blocks"
            ));
        }
        match linkage.needed.iter().find(|name| SANITIZERS.iter().any(|start| name.starts_with(start))) {
            Some(runtime) => Err(format!("{subject} needs the sanitizer's own malloc in {runtime}")),
            None => Ok(()),
        }
    }
}

fn head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD).read_to_end(&mut head)?;
    Ok(head)
}

/// The kernel ignores the privileges of a script.
fn is_script(path: &Path) -> bool {
    head(path).is_ok_and(|head| head.starts_with(b"#!"))
}

pub fn privilege(path: &Path) -> Option<&'static str> {
    match path.metadata().ok()?.mode() {
        _ if is_script(path) => None,
        mode if mode & SETUID != 0 => Some("is setuid"),
        mode if mode & SETGID == SETGID => Some("is setgid"),
        _ => files::has_capabilities(path).then_some("has file capabilities"),
    }
}

/// What runs a script that starts with `head`, looking through `env`.
fn interpreter(head: &[u8]) -> Option<PathBuf> {
    let line = head.split(|&byte| byte == b'\n').next()?;
    let Some(line) = line.strip_prefix(b"#!") else {
        // `execvp` hands text without a `#!` line to the shell.
        return (!line.contains(&0)).then(|| "/bin/sh".into());
    };
    let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let first = Path::new(OsStr::from_bytes(words.next()?));
    let behind_env = first.ends_with("env").then(|| command_of_env(words)).flatten();
    Some(behind_env.map_or(first.into(), |name| find(name).unwrap_or(name.into())))
}

fn command_of_env<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'a OsStr> {
    let mut plain = iter::from_fn(|| match words.next()? {
        b"-u" | b"--unset" | b"-C" | b"--chdir" => words.next().map(|_| &[][..]),
        word => Some(word.strip_prefix(b"-S").or(word.strip_prefix(b"--split-string=")).unwrap_or(word)),
    });
    plain
        .find(|word| !word.is_empty() && !word.starts_with(b"-") && !word.contains(&b'='))
        .map(OsStr::from_bytes)
}
