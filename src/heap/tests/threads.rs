//! How threads earn magazines, and lose them while they wait.

use std::collections::BTreeSet;
use std::vec::Vec;

use crate::block::{Claim, Kind, Request};
use crate::heap::Heap;
use crate::home::Caller;
use crate::home::slab::{Cache, Lease};
use crate::options::Options;
use crate::space::GRANULE;
use crate::sys::lock::ATTEMPTS;

const SIZES: [usize; 4] = [24, 100, 400, 3000];

struct Thread(&'static Heap, &'static Lease, usize);

impl Thread {
    fn start(heap: &'static Heap) -> Self {
        let cache = core::ptr::from_mut(heap.slab.caches.attach().unwrap()) as usize;
        // SAFETY: a new cache's lease is entered, and the reference is gone.
        unsafe { Lease::of(cache).leave() };
        // SAFETY: that is the address of a cache.
        Self(heap, unsafe { Lease::of(cache) }, cache)
    }

    /// Makes some pairs of each size, and returns the locks that it tried for each thousand calls.
    fn work(&self, pairs: usize) -> usize {
        let (&Self(heap, lease, cache), before) = (self, ATTEMPTS.get());
        if !lease.enter() {
            return 0;
        }
        // SAFETY: the lease is entered.
        let caller = &mut Caller::with(Some(unsafe { &mut *(cache as *mut Cache) }));
        for size in SIZES.into_iter().cycle().take(pairs * SIZES.len()) {
            let (cpu, request, claim) =
                (heap.config.cpu, Request::malloc(size), Claim::unsized_of(Kind::Malloc));
            let quick = caller.cache.as_mut().unwrap().allocate(cpu, request);
            let block = quick.unwrap_or_else(|| heap.allocate(caller, request).unwrap());
            if caller.cache.as_mut().unwrap().free(cpu, block, claim).is_none() {
                heap.free(caller, block, claim).unwrap();
            }
        }
        // SAFETY: the reference is not used again.
        unsafe { lease.leave() };
        (ATTEMPTS.get() - before) * 1000 / (2 * pairs * SIZES.len())
    }
}

fn threads(count: usize) -> (&'static Heap, Vec<Thread>) {
    let heap = Heap::new(Options::new().seed(1).resolve()).unwrap();
    // Sweeps then come only when a test asks.
    crate::sys::os::mock::Call::Clock.fail_all();
    (heap, (0..count).map(|_| Thread::start(heap)).collect())
}

#[test]
fn sixty_four_busy_threads_stay_off_shared_locks() {
    let (heap, threads) = threads(64);
    let round = |pairs| {
        heap.slab.caches.sweep();
        threads.iter().map(|thread| thread.work(pairs)).max().unwrap()
    };
    assert!(round(10) >= 1000, "newcomers share");
    round(4000);
    assert!(round(1000) <= 3);
}

#[test]
fn light_threads_earn_less_as_others_hold_more() {
    let (heap, threads) = threads(400);
    let held_after = |threads: &[Thread]| {
        let before = heap.slab.caches.held();
        threads.iter().for_each(|thread| _ = thread.work(100));
        heap.slab.caches.held() - before
    };
    let (first, rest) = (held_after(&threads[..1]), held_after(&threads[1..]));
    assert!(first > 0 && rest < 399 * first / 4, "{first} {rest}");
}

#[test]
fn a_thread_that_waits_loses_its_magazines_and_earns_them_again() {
    let (heap, threads) = threads(1);
    let caches = heap.slab.caches;
    threads[0].work(100);
    let held = caches.held();
    caches.sweep();
    assert!(held > 0 && caches.held() == held, "one sweep is not a wait");
    caches.sweep();
    assert_eq!(caches.held(), 0);
    threads[0].work(100);
    assert_eq!(caches.held(), held);

    assert!(threads[0].1.enter());
    // SAFETY: the lease is entered, and is left after the last use.
    unsafe {
        caches.drain(Some(&mut *(threads[0].2 as *mut Cache)));
        threads[0].1.leave();
    }
    threads[0].work(100);
    assert_eq!(caches.held(), held, "a magazine that was emptied is not paid for twice");

    assert!(threads[0].1.enter());
    (0..3).for_each(|_| caches.sweep());
    assert_eq!(caches.held(), held, "a call that is under way keeps its cache");
}

#[test]
fn a_forked_child_has_the_exclusive_places_of_the_threads_that_it_lost() {
    let caches = threads(0).0.slab.caches;
    let busy = || {
        let cache = caches.attach().unwrap();
        for _ in 0..300 {
            cache.end_turn();
            caches.take_turn(cache).unwrap();
        }
        caches.make_exclusive(cache).then_some(cache)
    };
    let parents: Vec<_> = core::iter::from_fn(busy).collect();
    caches.recount_exclusive(Some(parents[0]));
    assert_eq!(core::iter::from_fn(busy).count(), parents.len() - 1);
    caches.recount_exclusive(None);
    assert_eq!(core::iter::from_fn(busy).count(), parents.len());
}

#[test]
fn sweeps_race_with_calls() {
    let (heap, threads) = threads(3);
    std::thread::scope(|scope| {
        let work = |thread: &Thread| {
            for _ in 0..300 {
                thread.work(20);
                std::thread::yield_now();
            }
        };
        let workers: Vec<_> = threads.iter().map(|thread| scope.spawn(move || work(thread))).collect();
        while workers.iter().any(|worker| !worker.is_finished()) {
            heap.slab.caches.sweep();
        }
    });
    (0..2).for_each(|_| heap.slab.caches.sweep());
    heap.verify(&mut |violation| panic!("{violation}"));
    assert_eq!(heap.slab.caches.held(), 0);
}

#[test]
fn the_first_draw_from_an_earned_magazine_is_as_random_as_any() {
    let first_quick_block = |seed| {
        let heap = Heap::new(Options::new().seed(seed).candidates(1024).resolve()).unwrap();
        let (cache, request) = (heap.slab.caches.attach().unwrap(), Request::malloc(24));
        let caller = &mut Caller::with(Some(cache));
        for _ in 0..40 {
            let block = heap.allocate(caller, request).unwrap();
            heap.free(caller, block, Claim::unsized_of(Kind::Malloc)).unwrap();
        }
        cache.allocate(heap.config.cpu, request).unwrap() % GRANULE
    };
    let places: BTreeSet<usize> = (1..=16).map(first_quick_block).collect();
    assert!(places.len() >= 14, "{places:?}");
}
