//! A report as one line of JSON. `docs/reports.md` lists the fields, which stay.

use core::fmt::{self, Write};

use super::finding::{Finding, Stack};
use crate::sys::os::{log, module, process, thread};

pub(super) fn write(out: &mut dyn Write, finding: &Finding<'_>) -> fmt::Result {
    let Finding { violation, fingerprint, count, .. } = *finding;
    out.write_str(r#"{"bug":""#)?;
    write!(BugAndMessage { out, part: Part::Bug }, "{violation}")?;
    write!(out, r#"","address":"#)?;
    write_or_null(out, violation.address().map(Hex))?;
    write!(out, r#","size":"#)?;
    write_or_null(out, violation.size())?;
    write!(out, r#","offset":"#)?;
    write_or_null(out, violation.offset())?;
    if let Some(block) = finding.neighbour.map(|neighbour| neighbour.block) {
        write!(out, r#","neighbour":{{"address":{},"size":{}}}"#, Hex(block.start), block.size)?;
    }
    let (operation, program) = (finding.noticed.operation(), Text(module::program_path()));
    write!(out, r#","operation":"{operation}","program":{program},"pid":{}"#, process::id())?;
    write!(out, r#","thread":{},"time":{}"#, thread::id(), log::unix_time())?;
    write!(out, r#","fingerprint":"{fingerprint:016x}","count":{count}"#)?;
    write!(out, r#","bystander":{}"#, finding.is_bystander())?;
    write_stack(out, "frames", "", finding.stack)?;
    for (event, stack) in finding.history() {
        write_stack(out, event, "_at", stack)?;
    }
    if let Some(advice) = violation.advice() {
        write!(out, r#","advice":"{advice}""#)?;
    }
    if let Some(next_step) = finding.next_step {
        write!(out, r#","next_step":"{next_step}""#)?;
    }
    if let Some(seed) = finding.seed {
        write!(out, r#","seed":"{seed}""#)?;
    }
    out.write_str("}\n")
}

fn write_stack(out: &mut dyn Write, name: &str, suffix: &str, stack: &Stack) -> fmt::Result {
    write!(out, r#","{name}{suffix}":["#)?;
    for (depth, pc) in stack.frames().enumerate() {
        let module = module::containing(pc);
        write!(out, r#"{}{{"module":"#, if depth == 0 { "" } else { "," })?;
        write_or_null(out, module.as_ref().map(|module| Text(module.path())))?;
        let offset = Hex(pc.wrapping_sub(module.as_ref().map_or(0, |module| module.bias())));
        write!(out, r#","offset":{offset},"build_id":"#)?;
        write_or_null(out, module.as_ref().and_then(|module| module.build_id()).map(BuildId))?;
        out.write_str("}")?;
    }
    out.write_str("]")
}

fn write_or_null(out: &mut dyn Write, value: Option<impl fmt::Display>) -> fmt::Result {
    match value {
        Some(value) => write!(out, "{value}"),
        None => out.write_str("null"),
    }
}

/// A string, since many readers of JSON round numbers to 53 bits.
struct Hex(usize);

impl fmt::Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, r#""{:#x}""#, self.0)
    }
}

struct BuildId<'a>(&'a [u8]);

impl fmt::Display for BuildId<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for &byte in self.0 {
            write!(out, "{:02x}", usize::from(byte))?;
        }
        out.write_char('"')
    }
}

/// Any bytes as a string. One that is not UTF-8 reads as `\xNN`, as in a text report.
struct Text<'a>(&'a [u8]);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => write!(out, "\\{character}")?,
                    '\0'..' ' | '\x7f'..'\u{a0}' | '\u{2028}' | '\u{2029}' => {
                        write!(out, "\\u{:04x}", character as usize)?;
                    }
                    _ => out.write_char(character)?,
                }
            }
            for &byte in chunk.invalid() {
                write!(out, "\\\\x{:02x}", usize::from(byte))?;
            }
        }
        out.write_char('"')
    }
}

/// Cuts a violation's words into two fields: up to the colon, and the rest of the first line.
/// Those words hold nothing that JSON must escape.
struct BugAndMessage<'a> {
    out: &'a mut dyn Write,
    part: Part,
}

#[derive(Clone, Copy)]
enum Part {
    Bug,
    Space,
    Message,
    Rest,
}

impl Write for BugAndMessage<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            match (self.part, character) {
                (Part::Bug, ':') => self.part = Part::Space,
                (Part::Space, _) => {
                    self.out.write_str(r#"","message":""#)?;
                    self.part = Part::Message;
                }
                (Part::Rest, _) | (_, '\n') => self.part = Part::Rest,
                _ => self.out.write_char(character)?,
            }
        }
        Ok(())
    }
}
