//! Whole heaps under loom, which switches threads at every access to a lock or to a slot's word.

use std::boxed::Box;
use std::vec::Vec;

use super::*;
use crate::block::Kind;
use crate::home::slab::Cache;
use crate::options::Options;
use crate::sys::sync::{explore, race};

const NARROW: usize = 24;
const WIDE: usize = 6000;
const LARGE: usize = 2 << 20;
const FEW_ATOMICS: usize = 100;
const EVERY_LOCK: usize = 2000;
const CLAIM: Claim = Claim::unsized_of(Kind::Malloc);

/// One thread's view of a heap: the fast path first, as in `global`.
struct User {
    heap: &'static Heap,
    cache: Option<&'static mut Cache>,
}

/// Queues are short, so that slots change hands within a few calls.
fn new_heap() -> &'static Heap {
    let options = Options::new().seed(1).entropy(0).candidates(1).delay(1).huge_pages(false).class_steps(4);
    Heap::new(options.resolve()).unwrap()
}

impl User {
    fn without_cache(heap: &'static Heap) -> Self {
        Self { heap, cache: None }
    }

    /// Has used `size` often enough to hold a magazine of its own.
    fn with_cache(heap: &'static Heap, size: usize) -> Self {
        let mut user = Self { heap, cache: heap.slab.caches.attach() };
        for _ in 0..if size < LARGE { 40 } else { 0 } {
            let block = user.allocate(size);
            user.free(block).unwrap();
        }
        user
    }

    fn allocate(&mut self, size: usize) -> usize {
        let (heap, request) = (self.heap, Request::malloc(size));
        let quick = self.cache.as_mut().and_then(|cache| cache.allocate(heap.config.cpu, request));
        quick.unwrap_or_else(|| heap.allocate(&mut Caller::with(self.cache.as_deref_mut()), request).unwrap())
    }

    fn free(&mut self, block: usize) -> Result<(), Violation> {
        let quick = self.cache.as_mut().and_then(|cache| cache.free(self.heap.config.cpu, block, CLAIM));
        quick.map_or_else(|| self.heap.free(&mut Caller::with(self.cache.as_deref_mut()), block, CLAIM), Ok)
    }

    fn allocate_many(&mut self, size: usize, count: usize) -> Vec<usize> {
        (0..count).map(|_| self.allocate(size)).collect()
    }

    fn free_all(&mut self, blocks: impl IntoIterator<Item = usize>) {
        for block in blocks {
            self.free(block).unwrap();
        }
    }
}

/// The thread exits.
impl Drop for User {
    fn drop(&mut self) {
        if let Some(cache) = self.cache.take().filter(|_| !std::thread::panicking()) {
            self.heap.slab.caches.detach(cache);
        }
    }
}

/// A slot that was lost or doubled, or a block that was given twice, keeps the heap from emptying.
fn assert_empties(heap: &'static Heap, live: impl IntoIterator<Item = usize>) {
    heap.verify(&mut |violation| panic!("{violation}"));
    User::without_cache(heap).free_all(live);
    heap.give_up_all(&mut Caller::with(None));
    assert_eq!((heap.space.ledger.held(), heap.space.ledger.idle(), heap.space.mapped()), (0, 0, 0));
}

#[test]
fn of_two_frees_exactly_one_succeeds() {
    for (size, cached) in
        [(NARROW, [true, true]), (NARROW, [false, false]), (WIDE, [true, false]), (LARGE, [false; 2])]
    {
        explore(3, move || {
            let heap = new_heap();
            let mut users = cached
                .map(|cached| if cached { User::with_cache(heap, size) } else { User::without_cache(heap) });
            let block = users[0].allocate(size);
            let outcomes =
                race(FEW_ATOMICS, users.map(|mut user| Box::new(move || (user.free(block), user)) as _));
            match outcomes.map(|(outcome, _)| outcome) {
                [Ok(()), Err(Violation::DoubleFree { .. })] | [Err(Violation::DoubleFree { .. }), Ok(())] => {
                }
                outcomes => panic!("{size} bytes: {outcomes:?}"),
            }
            assert_empties(heap, []);
        });
    }
}

#[test]
fn a_resize_never_revives_a_freed_block() {
    for size in [NARROW, WIDE, LARGE] {
        explore(3, move || {
            let heap = new_heap();
            let block = User::without_cache(heap).allocate(size);
            let [freed, resized] = race(
                FEW_ATOMICS,
                [
                    Box::new(move || heap.free(&mut Caller::with(None), block, CLAIM)),
                    Box::new(move || heap.try_resize(block, CLAIM, Request::malloc(size - 1)).map(drop)),
                ],
            );
            assert!(freed.is_ok() || resized.is_ok());
            for outcome in [freed, resized] {
                assert!(matches!(outcome, Ok(()) | Err(Violation::DoubleFree { .. })), "{outcome:?}");
            }
            assert_empties(heap, freed.is_err().then_some(block));
        });
    }
}

#[test]
fn a_sweep_does_not_blame_a_slot_that_is_changing() {
    explore(2, || {
        let heap = new_heap();
        let mut user = User::with_cache(heap, WIDE);
        race(
            FEW_ATOMICS,
            [
                Box::new(move || {
                    let block = user.allocate(WIDE);
                    heap.try_resize(block, CLAIM, Request::malloc(WIDE - 1)).unwrap();
                    user.free(block).unwrap();
                    Some(user)
                }),
                Box::new(move || {
                    heap.verify(&mut |violation| panic!("{violation}"));
                    None
                }),
            ],
        );
    });
}

/// One thread overflows its cache into the bag and exits, while `other` works on the same class.
fn hand_over(other: fn(User) -> Vec<usize>) {
    explore(2, move || {
        let heap = new_heap();
        let (mut leaver, second) = (User::with_cache(heap, WIDE), User::with_cache(heap, WIDE));
        let blocks = leaver.allocate_many(WIDE, more_than_a_cache_holds(heap));
        let live = race(
            FEW_ATOMICS,
            [
                Box::new(move || {
                    leaver.free_all(blocks);
                    Vec::new()
                }),
                Box::new(move || other(second)),
            ],
        );
        assert_empties(heap, live.concat());
    });
}

fn more_than_a_cache_holds(heap: &Heap) -> usize {
    let class = heap.config.classes.choose(Request::malloc(WIDE), &heap.config.settings).unwrap();
    2 * usize::from(class.batch) + 1
}

#[test]
fn slots_pass_from_one_cache_through_the_bag_to_another() {
    hand_over(|mut user| user.allocate_many(WIDE, more_than_a_cache_holds(user.heap)));
}

#[test]
fn a_newcomer_inherits_from_a_thread_that_exits() {
    hand_over(|user| User::without_cache(user.heap).allocate_many(WIDE, 2));
}

#[test]
fn a_trim_loses_no_slot_in_transit() {
    hand_over(|user| user.heap.trim(&mut Caller::with(None)).map(|_| Vec::new()).unwrap());
}

#[test]
fn a_fork_takes_the_locks_in_an_order_that_cannot_deadlock() {
    for size in [NARROW, LARGE] {
        explore(1, move || {
            let heap = new_heap();
            let live = race(
                EVERY_LOCK,
                [
                    Box::new(move || User { heap, cache: heap.slab.caches.attach() }.allocate(size)),
                    Box::new(move || {
                        heap.hold_locks(Fork::Before);
                        let in_a_fork_handler = User::without_cache(heap).allocate(size);
                        heap.hold_locks(Fork::After);
                        in_a_fork_handler
                    }),
                ],
            );
            assert_empties(heap, live);
        });
    }
}
