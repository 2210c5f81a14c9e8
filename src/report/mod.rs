//! The one path by which a heap bug becomes text. It allocates nothing, and prints no secret and no
//! user data.

mod stderr;
mod touch;
mod violation;

use core::fmt::{self, Write};

pub(crate) use stderr::Stderr;
pub(crate) use touch::{Target, Touch};
pub(crate) use violation::{Failure, Violation};

use crate::sys::frame::Frame;
use crate::sys::{module, thread};
use crate::unwind;

const MOST_FRAMES: usize = 16;

/// Writes the report. The caller holds no lock of the heap, since walking the stack may take the loader's.
#[cold]
pub(crate) fn print(violation: &Violation, operation: &str) {
    let mut out = Stderr::new();
    let _ = writeln!(out, "ravelin: {violation}\n  noticed in {operation}, thread {}", thread::id());
    let mut depth = 0;
    unwind::walk(Frame::here(), |return_address| {
        let _ = write_frame(&mut out, depth, return_address - 1);
        depth += 1;
        depth < MOST_FRAMES
    });
    if let Some(advice) = violation.advice() {
        let _ = writeln!(out, "  {advice}");
    }
}

/// One line of a stack, as `addr2line` wants it.
pub(crate) fn write_frame(out: &mut dyn Write, depth: usize, pc: usize) -> fmt::Result {
    write!(out, "    #{depth} ")?;
    let Some(module) = module::containing(pc) else { return writeln!(out, "{pc:#x}") };
    for chunk in module.path().utf8_chunks() {
        write!(out, "{}{}", chunk.valid(), chunk.invalid().escape_ascii())?;
    }
    writeln!(out, "+{:#x}", pc.wrapping_sub(module.bias()))
}
