//! Whole heaps under loom, which switches threads at every access to a lock, a shelf or a slot's word.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::boxed::Box;
use std::vec::Vec;

use super::*;
use crate::block::Kind;
use crate::home::slab::bag::Spot;
use crate::home::slab::quick::in_any_shape as quick;
use crate::options::Options;
use crate::sys::os::mock::Call;
use crate::sys::sync::{explore, race};

const NARROW: usize = 24;
const WIDE: usize = 6000;
const LARGE: usize = 2 << 20;
const FEW_ATOMICS: usize = 100;
const EVERY_LOCK: usize = 2000;
const CLAIM: Claim = Claim::unsized_of(Kind::Malloc);

/// One thread's view of a heap: the quick way first, as in `global`.
struct User {
    heap: &'static Heap,
    /// Whose cache it starts each call with.
    core: Option<usize>,
}

/// Queues are short, so that slots change hands within a few calls. Each run of a race must take the same
/// steps, so neither the clock nor the core that the test runs on is told.
fn new_heap() -> &'static Heap {
    Call::Clock.fail_all();
    Call::Core.fail_all();
    let options = Options::new().seed(1).entropy(0).candidates(1).delay(1).huge_pages(false).class_steps(4);
    Heap::new(options.resolve()).unwrap()
}

impl User {
    fn without_cache(heap: &'static Heap) -> Self {
        Self { heap, core: None }
    }

    /// Has used `size`, so that the core's magazine is filled.
    fn on_core(heap: &'static Heap, core: usize, size: usize) -> Self {
        let mut user = Self { heap, core: Some(core) };
        for _ in 0..if size < LARGE { 4 } else { 0 } {
            let block = user.allocate(size);
            user.free(block).unwrap();
        }
        user
    }

    fn caller(&self) -> Caller {
        Caller::with(self.core.and_then(|core| self.heap.slab.caches.of_core(core)))
    }

    fn allocate(&mut self, size: usize) -> usize {
        let (mut caller, request) = (self.caller(), Request::malloc(size));
        let quick = caller.cache.and_then(|cache| quick::allocate(cache, request));
        quick.unwrap_or_else(|| self.heap.allocate(&mut caller, request).unwrap())
    }

    fn free(&mut self, block: usize) -> Result<(), Violation> {
        let mut caller = self.caller();
        let quick = caller.cache.and_then(|cache| quick::free(cache, block, CLAIM));
        quick.map_or_else(|| self.heap.free(&mut caller, block, CLAIM), Ok)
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

/// A slot that was lost or doubled, or a block that was given twice, keeps the heap from emptying.
fn assert_empties(heap: &'static Heap, live: impl IntoIterator<Item = usize>) {
    heap.verify(&mut |violation| panic!("{violation}"));
    User::without_cache(heap).free_all(live);
    heap.give_up_all(&mut Caller::with(None));
    assert_eq!((heap.space.ledger.held(), heap.space.ledger.idle(), heap.space.mapped()), (0, 0, 0));
}

#[test]
fn of_two_frees_exactly_one_succeeds() {
    for (size, cores) in [(NARROW, [0, 1]), (NARROW, [0, 0]), (WIDE, [0, 1]), (LARGE, [0, 1])] {
        explore(3, move || {
            let heap = new_heap();
            let mut users = cores.map(|core| User::on_core(heap, core, size));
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
fn verify_does_not_blame_a_slot_that_is_changing() {
    explore(2, || {
        let heap = new_heap();
        let mut user = User::on_core(heap, 0, WIDE);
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

#[test]
fn verify_does_not_blame_a_narrow_slot_whose_count_has_wrapped() {
    explore(3, || {
        let heap = new_heap();
        let block = User::without_cache(heap).allocate(NARROW);
        let spot = Spot::at(heap.space, block).unwrap();
        let come_full_circle = spot.full_circle();
        race(
            FEW_ATOMICS,
            [
                Box::new(move || {
                    heap.try_resize(block, CLAIM, Request::malloc(NARROW - 1)).unwrap();
                    come_full_circle();
                }),
                Box::new(move || assert_eq!(spot.verify(), None)),
            ],
        );
    });
}

/// One thread overflows the first core's magazine into the bag, while `other` works on the same class on `core`.
fn hand_over(core: usize, other: fn(User) -> Vec<usize>) {
    explore(2, move || {
        let heap = new_heap();
        let (mut leaver, second) = (User::on_core(heap, 0, WIDE), User::on_core(heap, core, WIDE));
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
    hand_over(1, |mut user| user.allocate_many(WIDE, more_than_a_cache_holds(user.heap)));
}

#[test]
fn two_calls_on_one_core_never_have_one_magazine() {
    static MET: AtomicBool = AtomicBool::new(false);
    explore(2, || {
        let heap = new_heap();
        let pair_and_one_more = |mut user: User| {
            let block = user.allocate(NARROW);
            user.free(block).unwrap();
            user.allocate(NARROW)
        };
        let users = [(); 2].map(|()| User::on_core(heap, 0, NARROW));
        let live = race(FEW_ATOMICS, users.map(|user| Box::new(move || pair_and_one_more(user)) as _));
        MET.fetch_or(heap.slab.caches.filled_magazines() > 1, Relaxed);
        assert_ne!(live[0], live[1]);
        assert_empties(heap, live);
    });
    assert!(MET.load(Relaxed), "in some run, a call found its magazine lent");
}

#[test]
fn two_first_calls_add_a_shelf_each_and_lose_neither() {
    explore(2, || {
        let heap = new_heap();
        let first_block = move || User { heap, core: Some(0) }.allocate(WIDE);
        assert_empties(heap, race(FEW_ATOMICS, [Box::new(first_block), Box::new(first_block)]));
    });
}

#[test]
fn a_trim_loses_no_slot_in_transit() {
    hand_over(1, |user| user.heap.trim(&mut user.caller()).map(|_| Vec::new()).unwrap());
}

#[test]
fn a_fork_takes_the_locks_in_an_order_that_cannot_deadlock() {
    for size in [NARROW, LARGE] {
        explore(1, move || {
            let heap = new_heap();
            let live = race(
                EVERY_LOCK,
                [
                    Box::new(move || User { heap, core: Some(0) }.allocate(size)),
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
