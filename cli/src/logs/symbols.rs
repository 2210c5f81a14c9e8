//! Turns frames into function, file and line.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::debug_files::DebugFiles;
use super::names;
use super::report::{BYSTANDER, Frame, Report, STACKS, printable};
use crate::elf;
use crate::failure::Failure;

/// Either prints an address, a function and its place on three lines, and then two for each function that
/// it was inlined into. The first knows the names of more inlined functions.
const TOOLS: [&str; 2] = ["llvm-addr2line", "addr2line"];

/// Keeps a command line far below the kernel's limit.
const ADDRESSES_AT_ONCE: usize = 4096;

const UNKNOWN: &str = "??";

/// One call of a function. A frame has several where some were inlined.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call {
    pub function: String,
    /// `FILE:LINE`, if there is debug information.
    pub place: Option<String>,
    /// The name of the program or library.
    pub module: String,
}

impl Call {
    fn new(symbol: &str, place: Option<&str>, frame: &Frame) -> Self {
        let module = Path::new(&frame.module).file_name().unwrap_or("no file".as_ref());
        Self {
            function: printable(&names::bare_function(symbol)),
            place: place.map(|place| printable(&names::short_place(place))),
            module: printable(&module.to_string_lossy()),
        }
    }

    pub fn is_named(&self) -> bool {
        self.function != UNKNOWN
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = names::clipped(&self.function);
        match &self.place {
            Some(place) => write!(out, "{function} at {place}"),
            None => write!(out, "{function} in {}", self.module),
        }
    }
}

/// Remembers its answers, since a program that does not abort repeats its frames.
#[derive(Default)]
pub struct Symbols {
    files: DebugFiles,
    known: HashMap<Frame, Vec<Call>>,
}

impl Symbols {
    pub fn with_debug_files(folders: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { files: DebugFiles::under(folders)?, known: HashMap::new() })
    }

    /// Looks many frames up at once, which reads each file's debug information only once.
    pub fn learn<'a>(&mut self, frames: impl IntoIterator<Item = &'a Frame>) {
        let mut modules: BTreeMap<_, BTreeSet<&Frame>> = BTreeMap::new();
        for frame in frames.into_iter().filter(|frame| !self.known.contains_key(frame)) {
            modules.entry((&frame.module, &frame.build_id)).or_default().insert(frame);
        }
        for frames in modules.into_values().map(Vec::from_iter) {
            let answers: Vec<_> =
                self.files.for_frame(frames[0]).iter().map(|file| look_up(file, &frames)).collect();
            for (index, frame) in frames.into_iter().enumerate() {
                let answers = answers.iter().map(|answer| &answer[index]).filter(|calls| !calls.is_empty());
                // An answer from debug information has a place, and one from a table of symbols has none.
                let best = answers.min_by_key(|calls| calls.iter().all(|call| call.place.is_none()));
                self.known.insert(
                    frame.clone(),
                    best.cloned().unwrap_or_else(|| vec![Call::new(UNKNOWN, None, frame)]),
                );
            }
        }
    }

    /// At least one, innermost first.
    pub fn calls(&mut self, frame: &Frame) -> &[Call] {
        self.learn([frame]);
        &self.known[frame]
    }

    /// What is known of a frame, with `separator` before each function that it was inlined into.
    pub fn describe_with(&mut self, frame: &Frame, separator: &str) -> String {
        let calls: Vec<_> = self.calls(frame).iter().map(Call::to_string).collect();
        calls.join(&format!("{separator}inlined into "))
    }

    /// The same, with a line for each function.
    pub fn describe(&mut self, frame: &Frame) -> String {
        self.describe_with(frame, "\n       ")
    }

    /// The lines of each stack of a report, under its heading.
    pub fn describe_stacks(&mut self, report: &Report) -> String {
        self.learn(report.stacks.iter().flatten());
        let mut text = if report.is_bystander { format!("{BYSTANDER}\n") } else { String::new() };
        for ((_, heading), frames) in STACKS.iter().zip(&report.stacks) {
            if !heading.is_empty() && !frames.is_empty() {
                let _ = writeln!(text, "  {heading}:");
            }
            for (depth, frame) in frames.iter().enumerate() {
                let _ = writeln!(text, "    #{depth} {}", self.describe(frame));
            }
        }
        text
    }
}

/// The calls of each frame, or none.
fn look_up(file: &Path, frames: &[&Frame]) -> Vec<Vec<Call>> {
    let functions = elf::Functions::of(file).unwrap_or_default();
    let batches = frames.chunks(ADDRESSES_AT_ONCE).flat_map(|frames| {
        TOOLS
            .iter()
            .find_map(|tool| ask(tool, file, frames))
            .unwrap_or_else(|| vec![Vec::new(); frames.len()])
    });
    let calls_of = |(lines, frame): (Vec<String>, &&Frame)| {
        let symbol = functions.at(frame.offset);
        let calls = lines.chunks_exact(2).filter_map(|pair| {
            let place = pair[1].split(" (discriminator").next()?;
            if place.starts_with("??") || place.ends_with(":?") || place.ends_with(":0") {
                // Without debug information the tools guess the nearest symbol, however far away.
                return symbol.map(|symbol| {
                    Call::new(if pair[0] == UNKNOWN { symbol } else { &pair[0] }, None, frame)
                });
            }
            Some(Call::new(&pair[0], Some(place), frame))
        });
        let calls: Vec<_> = calls.collect();
        if calls.is_empty() {
            Vec::from_iter(symbol.map(|symbol| Call::new(symbol, None, frame)))
        } else {
            calls
        }
    };
    batches.zip(frames).map(calls_of).collect()
}

/// The tool's lines for each frame, unless it is missing or cannot read the file.
fn ask(tool: &str, file: &Path, frames: &[&Frame]) -> Option<Vec<Vec<String>>> {
    let mut command = Command::new(tool);
    // The tools would take a relative path that starts with `@` or `-` for options.
    command.args(["-a", "-C", "-f", "-i", "-e"]).arg(Path::new(".").join(file));
    command.args(frames.iter().map(|frame| format!("{:#x}", frame.offset)));
    let output = command.stdin(Stdio::null()).output().ok()?;
    let mut answers: Vec<Vec<String>> = Vec::new();
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if line.strip_prefix("0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok()) {
            answers.push(Vec::new());
        } else {
            answers.last_mut()?.push(line.into());
        }
    }
    (answers.len() == frames.len()).then_some(answers)
}
