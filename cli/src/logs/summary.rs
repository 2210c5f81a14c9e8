//! `ravelin summary`: one entry for each bug in some logs.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::Path;

use super::each_line;
use super::report::{Frame, Reader, Report, printable, split_json};
use super::symbols::Symbols;
use crate::arguments::Logs;
use crate::failure::Failure;

/// rsyslog writes a line break within a message like this.
const ESCAPED_BREAK: &str = "#012";

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Fingerprint(String),
    Stack(String, Vec<Frame>),
}

struct Group {
    example: Report,
    /// How many groups came before this one.
    order: usize,
    count: u64,
    programs: BTreeSet<String>,
}

#[derive(Default)]
struct Groups(HashMap<Key, Group>);

impl Groups {
    fn add(&mut self, report: Report) {
        let by_stack = || Key::Stack(report.bug.clone(), report.stacks[0].clone());
        let key = report.fingerprint.clone().map_or_else(by_stack, Key::Fingerprint);
        let (order, count, program) = (self.0.len(), report.count, report.program.clone());
        let group = self.0.entry(key).or_insert(Group {
            example: report,
            order,
            count: 0,
            programs: BTreeSet::new(),
        });
        // A process writes its 10th occurrence after its first, which may be in a log that was not given.
        let is_milestone = count.checked_ilog10().is_some_and(|power| 10u64.pow(power) == count);
        group.count =
            group.count.saturating_add(if is_milestone { count - count / 10 } else { 1 }).max(count);
        group.programs.extend(program);
    }

    fn read(&mut self, file: &Path) -> Result<(), Failure> {
        let (mut reader, mut number) = (Reader::default(), 0);
        each_line(file, |line| {
            number += 1;
            let line = String::from_utf8_lossy(line);
            let is_json = line.contains(r#"{"bug":"#);
            if is_json && split_json(&line).is_none() {
                let place = file.display();
                return writeln!(
                    io::stderr(),
                    "ravelin: warning: {place}:{number}: skipped a report that is damaged"
                );
            }
            for part in line.splitn(if is_json { 1 } else { usize::MAX }, ESCAPED_BREAK) {
                if let Some(report) = reader.feed(part) {
                    self.add(report);
                }
            }
            Ok(())
        })?;
        if let Some(report) = reader.finish() {
            self.add(report);
        }
        Ok(())
    }
}

pub fn summary(logs: &Logs) -> Result<i32, Failure> {
    let (mut symbols, mut groups) = (Symbols::with_debug_files(&logs.debug_folders)?, Groups::default());
    if logs.files.is_empty() {
        groups.read(Path::new("-"))?;
    }
    for file in &logs.files {
        groups.read(file)?;
    }
    let mut groups: Vec<Group> = groups.0.into_values().collect();
    groups.sort_by_key(|group| (u64::MAX - group.count, group.order));

    let mut out = io::stdout().lock();
    for Group { example, count, programs, .. } in &groups {
        let fingerprint = printable(example.fingerprint.as_deref().unwrap_or("none"));
        writeln!(out, "{}: at least {count}, fingerprint {fingerprint}", printable(&example.bug))?;
        for program in programs {
            writeln!(out, "  in {}", printable(program))?;
        }
        writeln!(
            out,
            "  for example: {}\n{}",
            printable(&example.message),
            symbols.describe_stacks(example)
        )?;
    }
    writeln!(out, "different bugs: {}", groups.len())?;
    Ok(0)
}
