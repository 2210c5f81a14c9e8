//! Must not build: rustc would leave out a crate that nothing names, and its `malloc` with it.
#![deny(unused_crate_dependencies)]

fn main() {}
