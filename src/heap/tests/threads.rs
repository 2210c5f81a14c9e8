//! How calls borrow magazines, and what becomes of those that nobody borrows.

use std::collections::BTreeSet;
use std::vec::Vec;

use crate::block::{Claim, Kind, Lookup, Request};
use crate::heap::Heap;
use crate::home::Caller;
use crate::home::slab::quick::in_any_shape as quick;
use crate::options::Options;
use crate::space::GRANULE;
use crate::sys::lock::ATTEMPTS;

const SIZES: [usize; 4] = [24, 100, 400, 3000];
const FREE: Claim = Claim::unsized_of(Kind::Malloc);

struct Thread(&'static Heap, Caller);

impl Thread {
    fn on_core(heap: &'static Heap, core: usize) -> Self {
        Self(heap, Caller::with(heap.slab.caches.of_core(core)))
    }

    fn allocate(&mut self, size: usize) -> usize {
        let request = Request::malloc(size);
        quick::allocate(self.1.cache.unwrap(), request)
            .unwrap_or_else(|| self.0.allocate(&mut self.1, request).unwrap())
    }

    fn free(&mut self, block: usize) {
        quick::free(self.1.cache.unwrap(), block, FREE)
            .unwrap_or_else(|| self.0.free(&mut self.1, block, FREE).unwrap());
    }

    /// Makes some pairs of each size, and returns the locks that it tried for each thousand calls.
    fn work(&mut self, sizes: &[usize], pairs: usize) -> usize {
        let before = ATTEMPTS.get();
        for &size in sizes.iter().cycle().take(pairs * sizes.len()) {
            let block = self.allocate(size);
            self.free(block);
        }
        ((ATTEMPTS.get() - before) * 1000).div_ceil(2 * pairs * sizes.len())
    }
}

fn heap(options: Options) -> &'static Heap {
    Heap::new(options.seed(1).resolve()).unwrap()
}

/// No magazine then counts as idle.
fn stop_the_clock() {
    crate::sys::os::mock::Call::Clock.fail_all();
}

#[test]
fn sixty_four_busy_cores_stay_off_shared_locks() {
    stop_the_clock();
    let heap = heap(Options::new());
    let mut threads: Vec<_> = (0..64).map(|core| Thread::on_core(heap, core)).collect();
    let mut round = |pairs| threads.iter_mut().map(|thread| thread.work(&SIZES, pairs)).max().unwrap();
    round(100);
    assert!(round(2000) <= 4);
}

#[test]
fn a_loop_over_one_big_size_takes_no_lock_but_in_its_turns() {
    let mut thread = Thread::on_core(heap(Options::new()), 0);
    thread.work(&[64 << 10], 10);
    assert!(thread.work(&[64 << 10], 1000) <= 41);
}

#[test]
fn the_threads_of_one_core_share_its_magazines() {
    stop_the_clock();
    let heap = heap(Options::new());
    (0..400).for_each(|_| _ = Thread::on_core(heap, 3).work(&SIZES, 100));
    assert_eq!(heap.slab.caches.filled_magazines(), SIZES.len());
}

#[test]
fn cores_share_the_magazines_above_the_limit() {
    stop_the_clock();
    let heap = heap(Options::new().thread_cache_limit(1 << 10));
    (0..5).for_each(|core| _ = Thread::on_core(heap, core).work(&SIZES, 100));
    assert_eq!(heap.slab.caches.filled_magazines(), 5 * 3 + 1);
}

#[test]
fn a_call_that_finds_its_magazine_lent_gets_another_and_moves_to_its_core() {
    stop_the_clock();
    const ELSEWHERE: usize = 255;
    let heap = heap(Options::new());
    let (mut preempted, mut other) = (Thread::on_core(heap, ELSEWHERE), Thread::on_core(heap, ELSEWHERE));
    preempted.work(&SIZES, 10);
    let class = heap.config.classes.choose(Request::malloc(SIZES[0]), &heap.config.settings).unwrap();
    let left = other.1.cache.unwrap().address();
    heap.slab.caches.while_lent(&mut preempted.1, class, || {
        other.work(&SIZES[1..], 10);
        assert_eq!(other.1.cache.unwrap().address(), left, "other classes are not held up");
        other.work(&SIZES[..1], 10);
    });
    assert_ne!(other.1.cache.unwrap().address(), left);
    assert_eq!(heap.slab.caches.filled_magazines(), SIZES.len() + 1);
}

#[test]
fn a_call_that_interrupts_the_first_thread_gets_another_magazine() {
    let heap = heap(Options::new());
    let mut first = Thread(heap, Caller::with(heap.slab.caches.for_new_thread()));
    let freed = first.allocate(24);
    first.free(freed);
    let class = heap.config.classes.choose(Request::malloc(24), &heap.config.settings).unwrap();
    heap.slab.caches.while_lent(&mut Caller::with(first.1.cache), class, || _ = first.work(&[24], 200));
    assert!(matches!(heap.look_up(freed), Lookup::Freed(block) if block.start == freed));
}

#[test]
fn a_busy_core_takes_the_spares_of_an_idle_one() {
    let heap = heap(Options::new());
    let (mut idle, mut busy) = (Thread::on_core(heap, 1), Thread::on_core(heap, 2));
    let blocks: Vec<_> = (0..200).map(|_| idle.allocate(SIZES[1])).collect();
    blocks.into_iter().for_each(|block| idle.free(block));
    busy.work(&SIZES[..1], 5000);
    let held = heap.totals().held;
    let has_fallen = |_| {
        busy.work(&SIZES[..1], 5000);
        std::thread::sleep(std::time::Duration::from_millis(20));
        heap.totals().held + 32 * SIZES[1] < held
    };
    assert!((0..100).any(has_fallen));
}

#[test]
fn a_trim_ends_no_delay_in_any_magazine() {
    let heap = heap(Options::new());
    let mut threads = [1, 2, 3].map(|core| Thread::on_core(heap, core));
    let freed = threads.each_mut().map(|thread| {
        thread.work(&[1000], 100);
        let block = thread.allocate(1000);
        thread.free(block);
        block
    });
    heap.trim(&mut threads[0].1).unwrap();
    (0..2000).for_each(|_| _ = threads.each_mut().map(|thread| thread.allocate(1000)));
    assert!(freed.into_iter().all(|block| matches!(heap.look_up(block), Lookup::Freed(_))));
}

#[test]
fn a_report_ends_no_delay() {
    let heap = heap(Options::new());
    let mut thread = Thread::on_core(heap, 0);
    let [damaged, sound] = [(); 2].map(|()| thread.allocate(24));
    thread.free(damaged);
    thread.free(sound);
    // SAFETY: the slot is free and mapped.
    unsafe { (damaged as *mut u8).write(1) };
    let outcomes = (0..2000).map(|_| heap.allocate(&mut thread.1, Request::malloc(24)));
    assert_eq!(outcomes.filter(Result::is_err).count(), 1);
    assert!(matches!(heap.look_up(sound), Lookup::Freed(_)));
}

#[test]
fn a_write_to_a_slot_in_an_idle_core_s_magazine_is_found() {
    stop_the_clock();
    let heap = heap(Options::new());
    let (mut idle, mut busy) = (Thread::on_core(heap, 1), Thread::on_core(heap, 2));
    let freed = idle.allocate(24);
    idle.free(freed);
    // SAFETY: the slot is free and mapped.
    unsafe { (freed as *mut u8).write(1) };
    let mut pair = || {
        Ok(heap
            .allocate(&mut busy.1, Request::malloc(500))
            .map(|block| heap.free(&mut busy.1, block, FREE))??)
    };
    assert!((0..20_000).any(|_| matches!(pair(), Err(crate::report::Failure::Violation(_)))));
}

#[test]
fn the_first_quick_draw_is_as_random_as_any() {
    let first_quick_block = |seed| {
        let heap = Heap::new(Options::new().seed(seed).candidates(1024).resolve()).unwrap();
        let mut thread = Thread::on_core(heap, 0);
        let mut attempt = || {
            quick::allocate(thread.1.cache?, Request::malloc(24)).or_else(|| (thread.work(&[24], 1), None).1)
        };
        (0..10).find_map(|_| attempt()).unwrap() % GRANULE
    };
    let places: BTreeSet<usize> = (1..=16).map(first_quick_block).collect();
    assert!(places.len() >= 14, "{places:?}");
}
