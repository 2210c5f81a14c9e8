//! The one path by which a heap bug becomes text. It allocates nothing, and prints no secret and no
//! user data.

mod access;
pub(crate) mod operation;
mod stderr;
mod touch;
mod violation;

use core::fmt::{self, Write};
use core::ops::Range;

pub(crate) use access::Access;
pub use access::Direction;
pub(crate) use stderr::Stderr;
pub(crate) use touch::{Target, Touch};
pub(crate) use violation::{Failure, Violation};

use crate::sys::arch::frame::Frame;
use crate::sys::os::{module, thread};
use crate::unwind;

const MOST_FRAMES: usize = 16;

/// Writes the report. The caller holds no lock of the heap, since walking the stack may take the loader's.
///
/// The stack leaves out the function that calls this one, and its caller.
#[inline(always)]
pub(crate) fn print(violation: &Violation, operation: &str) {
    let mut out = Stderr::new();
    let _ = writeln!(out, "ravelin: {violation}\n  noticed in {operation}, thread {}", thread::id());
    let (library, mut is_first, mut depth) = (own_library(), true, 0);
    unwind::walk(Frame::here(), |return_address| {
        let is_own = core::mem::take(&mut is_first) || depth == 0 && library.contains(&return_address);
        if !is_own {
            let _ = write_frame(&mut out, depth, return_address - 1);
            depth += 1;
        }
        depth < MOST_FRAMES
    });
    if let Some(advice) = violation.advice() {
        let _ = writeln!(out, "  {advice}");
    }
}

/// The addresses of the file that holds this code, if it is one of Ravelin's own libraries.
///
/// In any other file, nothing tells the allocator's code from the program's.
pub(crate) fn own_library() -> Range<usize> {
    let is_ravelin = |path: &[u8]| {
        path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libravelin"))
    };
    let own = module::containing(own_library as *const () as usize);
    own.filter(|module| is_ravelin(module.path())).map_or(0..0, |module| module.range())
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
