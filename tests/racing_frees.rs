//! Two real threads free one block of the real library: one succeeds, and the other reports.

use ravelin_test_support::{compile, on_ravelin, run};

fn race(size: usize, rounds: usize) {
    let mut command =
        on_ravelin(compile("tests/programs/racing_frees.c", &[]), "abort=off,verify_at_exit=on");
    let outcome = run(command.args([size, rounds].map(|number| number.to_string())));
    assert!(outcome.status.success(), "{}: {:?}", outcome.status, outcome.stderr.lines().last());
    let logs: Vec<&str> = outcome.stderr.split("round ").skip(1).collect();
    assert_eq!(logs.len(), rounds);
    for log in logs {
        let address = log.lines().next().unwrap();
        let reports: Vec<&str> = log.lines().filter(|line| line.starts_with("ravelin: ")).collect();
        let expected = format!("ravelin: double free: the {size}-byte block at {address} was already freed");
        assert_eq!(reports, [expected], "{log}");
    }
}

#[test]
fn a_small_block() {
    race(24, 1000);
}

#[test]
fn a_block_of_a_few_pages() {
    race(10_000, 300);
}

#[test]
fn a_block_from_the_shared_cache() {
    race(200_000, 300);
}

#[test]
fn a_large_block() {
    race(3 << 20, 300);
}
