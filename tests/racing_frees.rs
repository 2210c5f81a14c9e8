//! Two real threads free one block of the real library: one succeeds, and the other reports.

use ravelin_test_support::{compile, on_ravelin, run};

fn race(size: usize, rounds: usize) {
    let mut command =
        on_ravelin(compile("tests/programs/racing_frees.c", &[]), "abort=off,verify_at_exit=on");
    let outcome = run(command.args([size, rounds].map(|number| number.to_string())));
    assert!(outcome.status.success(), "{}: {:?}", outcome.status, outcome.stderr.lines().last());
    let first =
        format!("ravelin: double free: the {size}-byte block at {} was already freed", outcome.stdout);
    let mut reports = outcome.stderr.lines().filter(|line| line.starts_with("ravelin: "));
    assert_eq!(reports.next(), Some(&*first));
    assert!(reports.all(|report| report.starts_with("ravelin: double free")), "{}", outcome.stderr);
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
    race(100_000, 300);
}

#[test]
fn a_large_block() {
    race(3 << 20, 300);
}
