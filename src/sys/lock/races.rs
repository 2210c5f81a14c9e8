//! The lock under loom, which fails a test on a deadlock or on unordered accesses to the counter.

use std::boxed::Box;
use std::sync::Arc;

use loom::cell::Cell;

use super::{Fork, Mutex};
use crate::sys::sync::{explore, race};

type Counter = Mutex<Cell<usize>>;

/// Each racer returns how much it added.
fn count<const N: usize>(preemptions: usize, racers: [fn(&Counter) -> usize; N]) {
    explore(preemptions, move || {
        let counter = Arc::new(Counter::new(Cell::new(0)));
        let added = race(
            3,
            racers.map(|racer| {
                let counter = counter.clone();
                Box::new(move || racer(&counter)) as _
            }),
        );
        assert_eq!(counter.try_lock().expect("the lock stayed held").get(), added.iter().sum());
    });
}

fn increment(cell: &Cell<usize>) -> usize {
    cell.set(cell.get() + 1);
    1
}

fn add(counter: &Counter) -> usize {
    increment(&counter.lock())
}

#[test]
fn the_lock_excludes_and_wakes_every_waiter() {
    count(3, [add, add, add]);
}

#[test]
fn a_holder_can_return_ahead_of_a_waiter() {
    count(4, [|counter| add(counter) + add(counter), |counter| add(counter) + add(counter)]);
}

#[test]
fn a_failed_attempt_disturbs_nobody() {
    count(3, [add, add, |counter| counter.try_lock().map_or(0, |cell| increment(&cell))]);
}

#[test]
fn across_a_fork_only_the_forking_thread_gets_in() {
    fn fork(counter: &Counter) -> usize {
        Fork::Before.hold(counter);
        let before = counter.lock().get();
        add(counter);
        assert_eq!(counter.lock().get(), before + 1);
        Fork::After.hold(counter);
        1
    }
    count(3, [fork, add]);
    count(3, [fork, fork]);
}
