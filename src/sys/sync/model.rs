//! Atomics and a futex that `loom` schedules.
//!
//! Loom's own atomics cannot live in zeroed pages. These have the real layout and hold the real value,
//! and each access also goes to a shadow of loom's, with the same ordering. So loom chooses the
//! interleaving and tracks what happens before what, but no load returns a stale value.

use core::sync::atomic::Ordering::{self, Acquire, Relaxed};
use std::boxed::Box;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::vec::Vec;

use loom::sync::atomic::AtomicU8 as Shadow;
use loom::thread::{self, Thread};

#[derive(Default)]
struct Race {
    unused: Vec<Rc<Shadow>>,
    shadows: HashMap<usize, Rc<Shadow>>,
    sleepers: Vec<(usize, Thread)>,
}

std::thread_local! {
    /// Loom's threads are coroutines, so they all share this. Outside a race, atomics are plain.
    static RACE: RefCell<Option<Race>> = const { RefCell::new(None) };
}

/// Runs `test` once for each way to interleave its [`race`] with so many preemptions.
pub(crate) fn explore(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 20_000);
    let test = std::sync::Arc::new(test);
    builder.check(move || {
        let test = test.clone();
        spawn(move || test()).join().unwrap();
    });
}

/// Runs each function in a thread of its own, and returns what they return.
///
/// They may touch so many `atomics`. The shadows are made up front, because loom counts that as a write.
pub(crate) fn race<T: Send + 'static, const N: usize>(
    atomics: usize,
    racers: [Box<dyn FnOnce() -> T + Send>; N],
) -> [T; N] {
    RACE.set(Some(Race { unused: (0..atomics).map(|_| Rc::default()).collect(), ..Race::default() }));
    let results = racers.map(spawn).map(|racer| racer.join().unwrap());
    RACE.set(None);
    results
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

/// Lets loom switch threads, and then counts as an access to `atomic`.
fn access<T>(atomic: &T, ordering: Ordering) {
    let shadow = RACE.with_borrow_mut(|race| {
        let Race { unused, shadows, .. } = race.as_mut()?;
        let entry = shadows.entry(address(atomic));
        Some(entry.or_insert_with(|| unused.pop().expect("too few shadows")).clone())
    });
    if let Some(shadow) = shadow {
        shadow.swap(0, ordering);
    }
}

fn address<T>(atomic: &T) -> usize {
    core::ptr::from_ref(atomic) as usize
}

macro_rules! atomics {
    ($($name:ident: $value:ty),+) => {$(
        #[repr(transparent)]
        pub(crate) struct $name(core::sync::atomic::$name);

        #[allow(dead_code, reason = "not every width needs every operation")]
        impl $name {
            pub(crate) const fn new(value: $value) -> Self {
                Self(core::sync::atomic::$name::new(value))
            }

            pub(crate) fn load(&self, ordering: Ordering) -> $value {
                access(self, ordering);
                let value = self.0.load(ordering);
                // Others may also act between this load and the plain reads that it guards.
                if ordering == Acquire {
                    access(self, Relaxed);
                }
                value
            }

            pub(crate) fn store(&self, value: $value, ordering: Ordering) {
                self.swap(value, ordering);
            }

            pub(crate) fn swap(&self, value: $value, ordering: Ordering) -> $value {
                access(self, ordering);
                self.0.swap(value, ordering)
            }

            pub(crate) fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                access(self, success);
                self.0.compare_exchange(old, new, success, failure)
            }
        }
    )+};
}

atomics!(AtomicBool: bool, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);

/// Never returns early, so a lost wake-up shows as a deadlock.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    if word.load(Relaxed) == expected {
        let sleeper = (address(word), thread::current());
        RACE.with_borrow_mut(|race| race.as_mut().expect("a deadlock outside a race").sleepers.push(sleeper));
        thread::park();
    }
}

pub(crate) fn wake_one(word: &AtomicU32) {
    access(word, Relaxed);
    let sleeper = RACE.with_borrow_mut(|race| {
        let sleepers = &mut race.as_mut()?.sleepers;
        Some(sleepers.remove(sleepers.iter().position(|sleeper| sleeper.0 == address(word))?))
    });
    if let Some((_, thread)) = sleeper {
        thread.unpark();
    }
}

pub(crate) fn identity() -> usize {
    loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
    PLACE.with(|place| address(&**place))
}
