//! Builds the real libraries and small programs, and runs one on the other.

mod build;
mod run;

pub use build::{compile, release_file, root, scratch};
pub use run::{Outcome, on_library, on_ravelin, run};
