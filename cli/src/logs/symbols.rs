//! Turns the frames of a report into function, file and line.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::debug_files::DebugFiles;
use super::report::{Frame, Report, STACKS, printable};
use crate::elf;
use crate::failure::Failure;

/// Either prints a function and its place on two lines, and then each function that it was inlined into.
const TOOLS: [&str; 2] = ["addr2line", "llvm-addr2line"];

/// Remembers its answers, since a program that does not abort repeats its frames.
#[derive(Default)]
pub struct Symbols {
    files: DebugFiles,
    known: HashMap<Frame, String>,
}

impl Symbols {
    pub fn with_debug_files(folders: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { files: DebugFiles::under(folders)?, known: HashMap::new() })
    }

    /// What is known of a frame.
    pub fn describe(&mut self, frame: &Frame) -> &str {
        self.known.entry(frame.clone()).or_insert_with(|| {
            let files = self.files.for_frame(frame);
            let answers = files.iter().filter_map(|file| look_up(file, frame));
            // An answer from debug information has a place, and one from a table of symbols has none.
            let best = answers.min_by_key(|answer| !answer.contains(" at "));
            printable(&best.unwrap_or_else(|| in_module("??", frame)))
        })
    }

    /// The lines of each stack of a report, under its heading.
    pub fn describe_stacks(&mut self, report: &Report) -> String {
        let mut text = String::new();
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

fn look_up(file: &Path, frame: &Frame) -> Option<String> {
    let from_debug_info = TOOLS.iter().find_map(|tool| ask(tool, file, frame));
    from_debug_info.or_else(|| Some(in_module(&elf::function_at(file, frame.offset)?, frame)))
}

fn ask(tool: &str, file: &Path, frame: &Frame) -> Option<String> {
    let mut command = Command::new(tool);
    // The tools would take a relative path that starts with `@` or `-` for options.
    command.args(["-C", "-f", "-i", "-e"]).arg(Path::new(".").join(file)).arg(format!("{:#x}", frame.offset));
    let output = command.stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let lines: Vec<&str> = text.lines().collect();
    let calls = lines.chunks_exact(2).map(|pair| {
        let place = pair[1].split(" (discriminator").next()?;
        if place.starts_with("??") || place.ends_with(":?") || place.ends_with(":0") {
            // Without debug information the tools guess the nearest symbol, however far away.
            return elf::function_at(file, frame.offset).map(|_| in_module(pair[0], frame));
        }
        Some(format!("{} at {place}", pair[0]))
    });
    let calls: Vec<String> = calls.flatten().collect();
    (!calls.is_empty()).then(|| calls.join(", inlined into "))
}

fn in_module(function: &str, frame: &Frame) -> String {
    let name = Path::new(&frame.module).file_name().unwrap_or("no file".as_ref());
    format!("{function} in {}", name.display())
}
