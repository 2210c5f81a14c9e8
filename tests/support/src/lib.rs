//! Builds the real libraries and small programs, and runs one on the other.

mod build;
mod child;
mod run;
mod skip;

pub use build::{compile, release_file, root, scratch};
pub use child::{Running, start};
pub use run::{Outcome, on_library, on_ravelin, output, run};
pub use skip::{Lack, skip};
