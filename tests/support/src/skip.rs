//! Tests that cannot run on this machine.

use std::io::Write;

/// What a test may need. Find that out from the system, and never from what Ravelin does.
#[derive(Clone, Copy)]
pub enum Lack {
    Root,
    /// More than one.
    Cores,
    /// A `vm.max_map_count` that a test can reach.
    MappingLimit,
}

/// Says that the calling test cannot check something here.
///
/// `scripts/test` lists in `RAVELIN_MAY_LACK` what it expects the machine to lack. Any other skip then fails.
#[track_caller]
pub fn skip(lack: Lack, reason: &str) {
    let name = match lack {
        Lack::Root => "root",
        Lack::Cores => "cores",
        Lack::MappingLimit => "mapping-limit",
    };
    let is_expected = |expected: String| expected.split(' ').any(|word| word == name);
    assert!(
        std::env::var("RAVELIN_MAY_LACK").map_or(true, is_expected),
        "unexpected skip: {reason}. To allow it, add {name} to RAVELIN_MAY_LACK"
    );
    let thread = std::thread::current();
    let line = format!("\nSKIPPED in {}: {reason}\n", thread.name().unwrap_or("a test"));
    // `eprintln!` would be hidden when the test passes.
    std::io::stderr().write_all(line.as_bytes()).expect("standard error is open");
}
