//! Runs a test's body in a process of its own, whose heap nothing else uses.

use std::process::Command;

use ravelin_test_support::{Outcome, run};

const IS_CHILD: &str = "RAVELIN_TEST_CHILD";

/// Runs `body` once for each value of `RAVELIN_OPTIONS`. A test can call this only once.
pub fn in_children(all_options: &[&str], body: impl FnOnce()) -> Vec<Outcome> {
    if std::env::var_os(IS_CHILD).is_some() {
        body();
        std::process::exit(0);
    }
    let thread = std::thread::current();
    let test = thread.name().expect("the harness names each thread after its test");
    let in_child = |options| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture", "--quiet"]);
        let mut outcome = run(command.env(IS_CHILD, "1").env("RAVELIN_OPTIONS", options));
        let (_, own) = outcome.stdout.split_once("running 1 test\n").expect("the child finds the test");
        outcome.stdout = own.to_owned();
        outcome
    };
    all_options.iter().map(in_child).collect()
}
