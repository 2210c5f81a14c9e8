//! Keeps text that is full of mistakes from flooding standard error at each start.

use core::fmt::{self, Write};

use crate::sys::os::process;

const MOST_LINES: usize = 10;

/// Passes on the first lines that are written to it, and counts the rest.
struct Few<'a> {
    out: &'a mut dyn Write,
    lines: usize,
}

impl Write for Few<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let is_shown = self.lines < MOST_LINES;
        self.lines += text.bytes().filter(|&byte| byte == b'\n').count();
        if is_shown { self.out.write_str(text) } else { Ok(()) }
    }
}

/// Lets `read` complain, a line for each mistake in `source`.
pub(super) fn complaints(source: &str, out: &mut dyn Write, read: &mut dyn FnMut(&mut dyn Write)) {
    // `ravelin options` wants to hear of every mistake.
    if process::trusted_variable(b"RAVELIN_PROGRAM").is_some() {
        return read(out);
    }
    let mut few = Few { out, lines: 0 };
    read(&mut few);
    if let Some(more @ 1..) = few.lines.checked_sub(MOST_LINES) {
        let _ =
            writeln!(out, "ravelin: warning: {source} has {more} more mistakes; `ravelin options` shows all");
    }
}
