//! Runs the body of a Rust test in a process of its own, or a C program that is linked with Ravelin.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, run};

/// Starts the calling test again with `options`, and there runs `body` and exits. Call it once in a test.
pub fn isolated(options: &str, body: impl FnOnce()) -> Outcome {
    const MARK: &str = "RAVELIN_TEST_IS_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        body();
        std::process::exit(0);
    }
    let thread = std::thread::current();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread.name().unwrap()]);
    let outcome = run(command.env(MARK, "1").env("RAVELIN_OPTIONS", options));
    assert!(outcome.stdout.contains("running 1 test"), "{outcome:#?}");
    outcome
}

pub fn c_case(source: &str, name: &str, options: &str) -> Outcome {
    let library = release_file("libravelin.so");
    run(on_ravelin(compile(source, &[library.to_str().unwrap()]), options).arg(name))
}
