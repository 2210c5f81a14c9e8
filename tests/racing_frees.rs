//! Two real threads free one block of the real library: one succeeds, and the other reports.

use ravelin_test_support::{Lack, compile, on_ravelin, run, skip};

fn race(size: usize, rounds: usize) {
    if std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
        return skip(Lack::Cores, "two calls overlap only on two cores");
    }
    for profile in ["profile=default", "profile=lean", "profile=strict", "portable"] {
        race_under(profile, size, rounds);
    }
}

fn race_under(profile: &str, size: usize, rounds: usize) {
    let options = format!("{profile},abort=off,verify_at_exit=on");
    let mut command = on_ravelin(compile("tests/programs/racing_frees.c", &[]), &options);
    let outcome = run(command.args([size, rounds].map(|number| number.to_string())));
    assert!(outcome.status.success(), "{}: {:?}", outcome.status, outcome.stderr.lines().last());
    assert!(outcome.figure("meetings") > 0, "the calls never overlapped");
    let address = outcome.stdout.split(' ').next().unwrap();
    let first = format!("ravelin: double free: the {size}-byte block at {address} was already freed");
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
