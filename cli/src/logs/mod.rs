//! Reports after the fact: reading them, naming their frames, and grouping them.

mod debug_files;
mod names;
pub mod report;
mod summary;
mod symbolize;
pub mod symbols;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

pub use summary::summary;
pub use symbolize::symbolize;

use crate::failure::Failure;

/// Visits each line of a file, or of standard input for `-`, with its ending.
fn each_line(file: &Path, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> Result<(), Failure> {
    let is_stdin = file == Path::new("-");
    let name = if is_stdin { "standard input".as_ref() } else { file }.display();
    let unreadable = |error| Failure::own(format!("cannot read {name}: {error}"));
    let mut input: Box<dyn BufRead> = if is_stdin {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(file).map_err(unreadable)?))
    };
    match input.fill_buf().map_err(unreadable)? {
        [0x1f, 0x8b, ..] => return Err(Failure::own(format!("{name} is compressed: pipe it through zcat"))),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(Failure::own(format!("{name} is UTF-16: convert it to UTF-8")));
        }
        _ => {}
    }
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}
