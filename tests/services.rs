//! Statistics, limits, `trim` and the violation hook, as a service uses them.

mod isolation;

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use isolation::{c_case, isolated};
use ravelin::{Options, Ravelin, object_size, set_violation_hook, stats, trim, usable_size};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

const MIB: usize = 1 << 20;
const LIMIT: usize = 96 * MIB;
const PROGRAM: &str = "tests/programs/services/service.c";

ravelin::configure!(Options::new().memory_limit(LIMIT));

fn double_free() {
    let layout = Layout::new::<[u8; 2000]>();
    // SAFETY: none, on purpose.
    unsafe {
        let block = Ravelin.alloc(layout);
        Ravelin.dealloc(block, layout);
        Ravelin.dealloc(block, layout);
    }
}

fn kernel_resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

/// Fills the heap with buffers of one size, frees them, and returns their total.
fn bytes_until_refused(size: usize) -> usize {
    let mut buffers = Vec::with_capacity(LIMIT / size + 1);
    loop {
        let mut buffer = Vec::<u8>::new();
        if buffer.try_reserve_exact(size).is_err() {
            return buffers.len() * size;
        }
        buffers.push(buffer);
    }
}

#[test]
fn the_compiled_limit_refuses_and_recovers() {
    isolated("", || {
        for size in [300, 20_000, 300_000, 3 * MIB, 300] {
            let total = bytes_until_refused(size);
            assert!(LIMIT / 2 < total && total <= LIMIT, "{total} bytes in blocks of {size}");
        }
        let mut growing = vec![7u8; 40 * MIB];
        assert!(growing.try_reserve_exact(LIMIT).is_err());
        assert_eq!((growing[0], growing[40 * MIB - 1]), (7, 7));
        assert!(stats().peak_bytes <= LIMIT);
    })
    .assert_met_limit("96m")
    .assert_says("a block of 300 bytes");
}

#[test]
fn the_environment_overrides_the_limit() {
    isolated("memory_limit=7.5Mi", || assert!(bytes_until_refused(5000) < 8 * MIB)).assert_met_limit("7680k");
}

#[test]
fn trim_gives_a_peak_back() {
    isolated("", || {
        let before = kernel_resident_bytes();
        let cache: Vec<Vec<u8>> = (0..40_000).map(|index| vec![1; 500 + index % 1000]).collect();
        let (estimate, real) = (stats().resident_bytes, kernel_resident_bytes() - before);
        assert!(estimate < 2 * real && real < 2 * estimate, "{estimate} estimated, {real} resident");
        drop(black_box(cache));
        assert!(trim());
        assert!(stats().resident_bytes < MIB && stats().peak_bytes > 40_000_000);
        assert!(kernel_resident_bytes() < before + real / 4);
    })
    .assert_clean();
}

#[test]
fn sizes_follow_a_growing_buffer() {
    let mut buffer = vec![0u8];
    while buffer.capacity() < 8 * MIB {
        buffer.reserve_exact(buffer.capacity() * 3 / 2);
        let (start, size) = (buffer.as_ptr(), buffer.capacity());
        assert_eq!((usable_size(start), usable_size(start.wrapping_add(1))), (Some(size), None));
        assert_eq!(object_size(start.wrapping_add(size - 1)), Some(1));
        assert_eq!(object_size(start.wrapping_add(size)), Some(0));
        buffer.resize(1, 0);
        buffer.reserve_exact(size + 1);
    }
}

#[test]
fn scraping_a_busy_heap_gives_sane_figures() {
    isolated("", || {
        let (done, steady) = (AtomicBool::new(false), black_box(vec![vec![0u8; 777]; 100]));
        let rounds = std::sync::atomic::AtomicUsize::new(0);
        // A failed assertion would wait for the other threads.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(1)
        }));
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for round in (0..).take_while(|_| !done.load(Relaxed)) {
                        black_box(Vec::<u8>::with_capacity(1 << (round % 22)));
                        rounds.fetch_add(1, Relaxed);
                    }
                });
            }
            // A scrape has met the other threads if they got on meanwhile.
            let mut meetings = 0;
            while rounds.load(Relaxed) < 60_000 || meetings < 10 {
                let (before, stats) = (rounds.load(Relaxed), stats());
                meetings += usize::from(rounds.load(Relaxed) != before);
                let in_classes: usize = stats.classes().iter().map(|class| class.live_blocks).sum();
                assert_eq!(stats.live_blocks, in_classes + stats.large_blocks);
                assert!(in_classes > steady.len() && stats.held_bytes <= stats.peak_bytes, "{stats:?}");
            }
            done.store(true, Relaxed);
        });
    })
    .assert_clean();
}

#[test]
fn the_hook_runs_between_the_report_and_the_abort() {
    let outcome = isolated("", || {
        set_violation_hook(Some(|report| {
            // Between them these take every lock of the heap.
            black_box((vec![0u8; 2000], vec![0u8; 100_000], vec![0u8; 2 * MIB], trim(), ravelin::verify()));
            let size = report.block.as_ref().unwrap().len();
            eprintln!(
                "hook: {} of {size} bytes in {}, count {}",
                report.bug,
                report.operation,
                stats().violations
            );
        }));
        double_free();
    });
    outcome.assert_report("double free");
    assert!(
        outcome.stderr.ends_with("hook: double free of 2000 bytes in dealloc(), count 1\n"),
        "{outcome:#?}"
    );
}

#[test]
fn a_bug_in_the_hook_does_not_call_it_again() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let outcome = isolated("abort=off", || {
        set_violation_hook(Some(|_| {
            CALLS.fetch_add(1, Relaxed);
            double_free();
        }));
        double_free();
        double_free();
        set_violation_hook(None);
        double_free();
        assert_eq!((CALLS.load(Relaxed), stats().violations), (2, 5));
    });
    assert!(outcome.status.success(), "{outcome:#?}");
}

#[test]
fn threads_can_be_in_the_hook_together() {
    static ALL_INSIDE: Barrier = Barrier::new(4);
    let outcome = isolated("abort=off", || {
        set_violation_hook(Some(|report| eprintln!("hook: {:?} {:?}", report.block, ALL_INSIDE.wait())));
        // SAFETY: none, on purpose.
        let bad_free = || unsafe { Ravelin.dealloc(black_box(16 as *mut u8), Layout::new::<u8>()) };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(bad_free))));
    });
    assert_eq!(outcome.stderr.matches("hook: None").count(), 4, "{outcome:#?}");
}

#[test]
fn a_panic_in_the_hook_aborts() {
    isolated("abort=off", || {
        set_violation_hook(Some(|_| panic!("in the hook")));
        let _ = std::panic::catch_unwind(double_free);
    })
    .assert_report("double free")
    .assert_says("in the hook");
}

#[test]
fn c_reads_the_statistics() {
    c_case(PROGRAM, "counts", "").assert_clean();
    c_case(PROGRAM, "other_versions", "").assert_clean();
}

#[test]
fn c_has_a_hook() {
    c_case(PROGRAM, "hook", "")
        .assert_report("heap overflow")
        .assert_says("hook: heap overflow in free(), the victim, 24 bytes, count 1: the 24-byte block at 0x");
    assert!(!c_case(PROGRAM, "hook_removed", "").assert_report("heap overflow").stderr.contains("hook:"));
}
