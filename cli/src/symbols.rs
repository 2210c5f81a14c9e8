//! Turns the frames of a report into function, file and line.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::elf;
use crate::failure::Failure;

/// Either prints a function and its place on two lines, and then each function that it was inlined into.
const TOOLS: [&str; 2] = ["addr2line", "llvm-addr2line"];

/// A line that ends `#3 /usr/bin/server+0x1a2b3`. A logger may have put anything before it.
pub struct Frame {
    pub depth: usize,
    module: PathBuf,
    offset: u64,
}

impl Frame {
    fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        let (rest, offset) = line.trim_end().rsplit_once("+0x")?;
        let offset = u64::from_str_radix(offset, 16).ok()?;
        rest.match_indices('#').find_map(|(at, _)| {
            let (depth, module) = rest[at + 1..].split_once(' ')?;
            Some(Self { depth: depth.parse().ok()?, module: module.into(), offset })
        })
    }

    fn look_up(&self) -> Option<String> {
        if !self.module.is_file() {
            return None;
        }
        let from_debug_info = TOOLS.iter().find_map(|tool| self.ask(tool));
        from_debug_info.or_else(|| Some(self.in_module(&elf::function_at(&self.module, self.offset)?)))
    }

    fn ask(&self, tool: &str) -> Option<String> {
        let mut command = Command::new(tool);
        command.args(["-C", "-f", "-i", "-e"]).arg(&self.module).arg(format!("{:#x}", self.offset));
        let output = command.stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let lines: Vec<&str> = text.lines().collect();
        let calls = lines.chunks_exact(2).map(|pair| {
            let place = pair[1].split(" (discriminator").next()?;
            if place.starts_with("??") || place.ends_with(":?") || place.ends_with(":0") {
                // Without debug information the tools guess the nearest symbol, however far away.
                return elf::function_at(&self.module, self.offset).map(|_| self.in_module(pair[0]));
            }
            Some(format!("{} at {place}", pair[0]))
        });
        let calls: Vec<String> = calls.flatten().collect();
        (!calls.is_empty()).then(|| calls.join(", inlined into "))
    }

    fn in_module(&self, function: &str) -> String {
        format!("{function} in {}", self.module.file_name().unwrap_or_default().display())
    }
}

/// Remembers its answers, since a program that does not abort repeats its frames.
#[derive(Default)]
pub struct Symbols(HashMap<(PathBuf, u64), String>);

impl Symbols {
    /// The frame on `line`, if there is one, and what is known of it.
    pub fn describe(&mut self, line: &[u8]) -> Option<(Frame, &str)> {
        let frame = Frame::parse(line)?;
        let known = self.0.entry((frame.module.clone(), frame.offset));
        let names = known.or_insert_with(|| frame.look_up().unwrap_or_else(|| frame.in_module("??")));
        Some((frame, names))
    }
}

/// `ravelin symbolize`.
pub fn symbolize(file: Option<&Path>) -> Result<i32, Failure> {
    let name = file.unwrap_or("standard input".as_ref()).display();
    let unreadable = |error| Failure::own(format!("cannot read {name}: {error}"));
    let mut input: Box<dyn BufRead> = match file {
        Some(path) => Box::new(BufReader::new(File::open(path).map_err(unreadable)?)),
        None => Box::new(io::stdin().lock()),
    };
    let (mut symbols, mut out, mut line) = (Symbols::default(), io::stdout().lock(), Vec::new());
    while input.read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        let (text, ending) = line.split_at(line.trim_ascii_end().len());
        out.write_all(text)?;
        if let Some((_, names)) = symbols.describe(text) {
            write!(out, " {names}")?;
        }
        out.write_all(ending)?;
        line.clear();
    }
    out.flush()?;
    Ok(0)
}
