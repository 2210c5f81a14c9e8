//! `Pool` in Rust and in C.

mod isolation;

use std::alloc::Layout;
use std::hint::black_box;
use std::sync::{Arc, Mutex};

use isolation::{c_case, isolated};
use ravelin::{Pool, Ravelin};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

const PROGRAM: &str = "tests/programs/pools/pool.c";

trait Arena {
    fn take(&mut self, size: usize) -> *mut u8;
    fn clear(&mut self);
}

/// The usual arena: one block of the heap, cut up in order.
struct Bump(Vec<u8>, usize);

impl Arena for Bump {
    fn take(&mut self, size: usize) -> *mut u8 {
        self.1 += size;
        self.0.as_mut_ptr().wrapping_add(self.1 - size)
    }

    fn clear(&mut self) {
        self.1 = 0;
    }
}

impl Arena for Pool {
    fn take(&mut self, size: usize) -> *mut u8 {
        self.alloc_layout(Layout::array::<u8>(size).unwrap()).unwrap().as_ptr()
    }

    fn clear(&mut self) {
        self.reset();
    }
}

fn overflow(arena: &mut dyn Arena) {
    let (first, _second) = (arena.take(16), arena.take(16));
    // SAFETY: none, on purpose.
    unsafe { black_box(first).write_bytes(b'A', 20) };
    arena.clear();
}

fn write_after_reset(arena: &mut dyn Arena) {
    let stale = arena.take(40);
    arena.clear();
    // SAFETY: none, on purpose.
    unsafe { black_box(stale).write_volatile(b'A') };
    for _ in 0..10_000 {
        arena.take(40);
        arena.clear();
    }
}

#[test]
fn a_bump_arena_hides_both_bugs() {
    isolated("verify_at_exit=on", || {
        overflow(&mut Bump(vec![0; 4096], 0));
        write_after_reset(&mut Bump(vec![0; 4096], 0));
    })
    .assert_clean();
}

#[test]
fn a_pool_reports_an_overflow() {
    isolated("", || overflow(&mut Pool::new())).assert_report("heap overflow: the 16-byte block");
}

#[test]
fn a_pool_reports_a_write_after_reset() {
    isolated("", || write_after_reset(&mut Pool::new())).assert_report("write after free: the 40-byte block");
}

#[test]
fn a_reset_ends_a_forgotten_subpool_first() {
    let log = Arc::new(Mutex::new(String::new()));
    let note = |pool: &Pool, letter| {
        let log = log.clone();
        pool.on_reset(move || log.lock().unwrap().push(letter)).unwrap();
    };
    let mut pool = Pool::new();
    let inner = pool.subpool().unwrap();
    note(&inner, 'a');
    note(&pool, 'b');
    std::mem::forget(inner);
    pool.reset();
    pool.reset();
    assert_eq!(*log.lock().unwrap(), "ab");
}

#[test]
fn a_full_heap_loses_nothing() {
    isolated("memory_limit=4M", || {
        let (mut pool, shared) = (Pool::new(), Arc::new(()));
        let mut count = 0;
        while pool.alloc_owned((shared.clone(), [0u8; 200])).is_ok() {
            count += 1;
        }
        let held = Arc::strong_count(&shared) - 1;
        pool.reset();
        assert!(count > 5000 && held == count && Arc::strong_count(&shared) == 1);
        assert!(pool.alloc([0u8; 208]).is_ok());
    })
    .assert_met_limit("4m");
}

#[test]
fn correct_c_programs_run() {
    for options in ["profile=typed", "profile=trap", "profile=fuzz"] {
        c_case(PROGRAM, "order", options).assert_clean();
    }
    for options in ["verify_at_exit=on", "profile=strict"] {
        for name in ["order", "busy_cleanups", "deep", "siblings", "bad_arguments"] {
            c_case(PROGRAM, name, options).assert_clean();
        }
    }
    c_case(PROGRAM, "wiped", "").assert_clean();
}

#[test]
fn misuse_in_c_is_reported() {
    for (name, report) in [
        ("overflow", "heap overflow: the 4-byte block"),
        ("write_after_clear", "write after free: the 40-byte block"),
        ("destroy_twice", "invalid pool"),
        ("destroy_after_many_reuses", "invalid pool"),
        ("stale_child", "invalid pool"),
        ("forged", "invalid pool"),
    ] {
        c_case(PROGRAM, name, "").assert_report(report);
    }
}

#[test]
fn overflows_cannot_steer_a_pool() {
    let outcome = c_case(PROGRAM, "trampled", "abort=off");
    assert!(outcome.status.success(), "{:?}", outcome.status);
    outcome.assert_says("ravelin: heap overflow");
}
