//! A report as people read it.

use core::fmt::{self, Write};

use super::finding::{Finding, Noticed, Stack};
use super::names::Names;
use crate::options::{Escaped, Replay, Settings};
use crate::sys::os::{module, thread};

pub(super) fn write(out: &mut dyn Write, finding: &Finding<'_>, settings: Option<&Settings>) -> fmt::Result {
    let Finding { violation, noticed, fingerprint, count, .. } = *finding;
    let preposition = if matches!(noticed, Noticed::AtTheAccess) { "at" } else { "in" };
    writeln!(out, "ravelin: {violation}")?;
    if let Some(neighbour) = finding.neighbour {
        writeln!(out, "  {neighbour}")?;
    }
    writeln!(out, "  noticed {preposition} {}, thread {}", noticed.operation(), thread::id())?;
    if finding.is_bystander() {
        writeln!(out, "  this stack is a bystander's: the bug came earlier, and may be elsewhere")?;
    }
    write_stack(out, finding.stack)?;
    for (event, stack) in finding.history() {
        writeln!(out, "  {event} at:{}", if stack.frames().next().is_none() { " not recorded" } else { "" })?;
        write_stack(out, stack)?;
    }
    let program = Escaped(module::program_path());
    writeln!(out, "  fingerprint {fingerprint:016x}, count {count}, program {program}")?;
    if let Some(advice) = violation.advice() {
        writeln!(out, "  {advice}")?;
    }
    if let Some(next_step) = finding.next_step {
        writeln!(out, "  {next_step}")?;
    }
    if let Some((settings, seed)) = settings.zip(finding.seed) {
        writeln!(out, "  to replay: RAVELIN_OPTIONS={}", Replay(settings, seed))?;
    }
    Ok(())
}

/// Each line is what `addr2line` wants.
fn write_stack(out: &mut dyn Write, stack: &Stack) -> fmt::Result {
    let names = Names::of(stack);
    for (depth, pc) in stack.frames().enumerate() {
        match module::containing(pc) {
            Some(module) => {
                writeln!(
                    out,
                    "    #{depth} {}+{:#x}{}",
                    Escaped(module.path()),
                    pc.wrapping_sub(module.bias()),
                    names.at(pc)
                )?;
            }
            None => writeln!(out, "    #{depth} {pc:#x}")?,
        }
    }
    Ok(())
}
