//! Decides whether Ravelin serves a running process.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::memory::{Mapping, Memory};
use super::published::{Published, address, value_of};
use crate::elf::Linkage;
use crate::logs::report::printable;

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Protected,
    /// A Rust program's own allocations are served, and not those of its C libraries.
    RustOnly,
    NotProtected,
    /// The process could not be read.
    Unknown,
}

impl Verdict {
    /// Whether the program's own code allocates from Ravelin, if that is known.
    pub fn is_served(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self <= Self::RustOnly)
    }

    pub fn words(self) -> &'static str {
        ["protected", "Rust only", "NOT PROTECTED", "UNKNOWN"][self as usize]
    }
}

pub struct Process {
    pub pid: u32,
    pub program: String,
    pub verdict: Verdict,
    pub reason: String,
    pub heap: Option<Published>,
    pub resident_bytes: Option<u64>,
}

impl Process {
    /// Nothing for a process that has ended, or that belongs to the kernel.
    pub fn examine(pid: u32) -> Option<Self> {
        let status = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        // Only a process that lives on in other threads than its first has none and is still of interest.
        let resident = field("VmRSS:").and_then(|size| size.strip_suffix(" kB")?.parse::<u64>().ok());
        if resident.is_none() && field("Threads:") == Some("1") {
            return None;
        }
        let program = match fs::read_link(format!("/proc/{pid}/exe")) {
            Ok(path) => printable(&path.to_string_lossy()),
            Err(_) => printable(field("Name:")?),
        };
        let ((verdict, reason), heap) = match judge(pid, &program) {
            Ok(judged) => judged,
            Err(_) if !Path::new(&format!("/proc/{pid}")).exists() => return None,
            Err(error) => (
                (
                    Verdict::Unknown,
                    format!("cannot read its memory, which takes the right to trace it: {error}"),
                ),
                None,
            ),
        };
        Some(Self { pid, program, verdict, reason, heap, resident_bytes: resident.map(|kib| kib << 10) })
    }
}

fn judge(pid: u32, program: &str) -> io::Result<((Verdict, String), Option<Published>)> {
    let mappings = Mapping::all_of(pid)?;
    let heaps = Published::all_in(&Memory::of(pid)?, &mappings);
    let verdicts = heaps.into_iter().map(|heap| (verdict(pid, program, &heap, &mappings), Some(heap)));
    let absence = if mappings.iter().any(|mapping| is_library(&mapping.path)) {
        "a library of Ravelin's is mapped, but it has not started, or is too old to say"
    } else {
        "Ravelin is not loaded"
    };
    Ok(verdicts
        .min_by_key(|((verdict, _), _)| *verdict)
        .unwrap_or(((Verdict::NotProtected, absence.into()), None)))
}

/// With how the process is served, or else why it is not.
fn verdict(pid: u32, program: &str, heap: &Published, mappings: &[Mapping]) -> (Verdict, String) {
    use Verdict::*;
    let file = &heap.file;
    if value_of(&heap.options, "enabled").is_some_and(|enabled| enabled == "off") {
        return (NotProtected, "turned off by enabled=off, so glibc's allocator serves it".into());
    }
    let malloc = value_of(&heap.facts, "malloc").and_then(|malloc| address(malloc)).unwrap_or(0);
    let owner =
        mappings.iter().find(|mapping| mapping.range.contains(&malloc)).map_or("", |mapping| &mapping.path);
    let executable = File::open(format!("/proc/{pid}/exe")).ok().and_then(|file| Linkage::read(file).ok());
    let has_own_malloc = file != program && executable.is_some_and(|linkage| linkage.defines_malloc);
    // A program that is not position-independent may hold a stub that stands for `malloc`.
    let is_stub = owner == program && heap.counter("peak_bytes") > 0;
    if !is_library(file) && owner != file {
        return if file == program {
            (RustOnly, format!("Rust's allocations are served; malloc comes from {owner}"))
        } else {
            (NotProtected, format!("only the Rust code in {file} is served"))
        };
    }
    match (has_own_malloc, owner == file || is_stub) {
        (true, _) => (NotProtected, format!("{file} is loaded, but the program has a malloc of its own")),
        (_, false) => (NotProtected, format!("{file} is loaded, but malloc comes from {owner}")),
        (_, true) => (Protected, format!("malloc comes from {file}")),
    }
}

fn is_library(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("libravelin"))
}
