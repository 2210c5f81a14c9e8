//! Builds the real libraries and small programs, and runs one on the other.

mod build;
mod child;
mod run;

use std::io::Write;

pub use build::{compile, release_file, root, scratch};
pub use child::{Running, start};
pub use run::{Outcome, on_library, on_ravelin, output, run};

/// Says that the calling test cannot check something here. `eprintln!` would be hidden when the test passes.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let line = format!("\nSKIPPED in {}: {reason}\n", thread.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).expect("standard error is open");
}
