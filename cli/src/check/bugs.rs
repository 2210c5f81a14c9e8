//! The heap bugs that `ravelin check` commits, each in a process of its own.
//!
//! All of this is undefined behaviour on purpose. The compiler sees only opaque calls and volatile accesses.

use std::ffi::CStr;

use crate::sys::{heap, machine};

const SMALL: usize = 24;
const MEDIUM: usize = 20_000;
const LARGE: usize = 4 << 20;
/// Enough for a freed slot to leave the longest queue and be chosen again.
const ALLOCATIONS: usize = 200_000;

pub struct Bug {
    pub name: &'static str,
    /// What it takes to stop the bug, if the defaults do not.
    pub needs: Option<&'static str>,
    /// Returns, if it returns at all, what made the bug harmless.
    pub commit: fn() -> Option<&'static str>,
}

macro_rules! bug {
    ($name:literal, $needs:expr, $body:expr) => {
        Bug {
            name: $name,
            needs: $needs,
            commit: || {
                $body;
                None
            },
        }
    };
}

pub const BUGS: [Bug; 19] = [
    bug!("overflow by one byte", None, write_and_free(SMALL as isize)),
    bug!("underflow by one byte", None, write_and_free(-1)),
    bug!("underflow by eight bytes", None, write_and_free(-8)),
    Bug { name: "overflow into an unused slot", needs: None, commit: spill },
    bug!("overflow of a large block", None, overflow_large()),
    bug!("use of an empty block", None, read(malloc(0))),
    bug!("double free", None, free(freed(SMALL))),
    bug!("free inside a block", None, free(malloc(64) + 16)),
    bug!("free of a global", None, free(&raw const NOT_HEAP as usize)),
    bug!("free with the wrong size", None, call(c"free_sized", [malloc(SMALL), 2 * SMALL, 0])),
    bug!("write after free", None, use_after_free(write)),
    bug!("large block used after free", None, read(freed(LARGE))),
    Bug { name: "read after free", needs: None, commit: read_after_free },
    Bug { name: "spray at a dangling pointer", needs: Some("--profile sweep"), commit: spray },
    bug!("zeroes written after free", Some("--profile strict"), use_after_free(zero)),
    bug!("double free after reuse", Some("--profile sweep"), free_after_reuse()),
    bug!(
        "new[] released by delete",
        Some("--profile strict"),
        call(c"_ZdlPv", [call(c"_Znam", [SMALL, 0, 0]), 0, 0])
    ),
    bug!("new released by free", Some("--profile strict"), free(call(c"_Znwm", [SMALL, 0, 0]))),
    bug!(
        "over-read by memcpy",
        Some("--library checked"),
        call(c"memcpy", [malloc(64), malloc(SMALL), SMALL + 1])
    ),
];

static NOT_HEAP: u128 = 0;

fn call(name: &CStr, arguments: [usize; 3]) -> usize {
    // SAFETY: this process exists only to be damaged.
    unsafe { heap::call(name, arguments) }
}

fn read(address: usize) -> u8 {
    // SAFETY: as in `call`.
    unsafe { (address as *const u8).read_volatile() }
}

fn write(address: usize) {
    // SAFETY: as in `call`.
    unsafe { (address as *mut u8).write_volatile(b'A') }
}

fn zero(block: usize) {
    // SAFETY: as in `call`.
    unsafe { (block as *mut [u8; SMALL]).write_volatile([0; SMALL]) }
}

fn malloc(size: usize) -> usize {
    allocate(c"malloc", size)
}

/// A fault on a null pointer must not pass for a defence.
fn allocate(function: &CStr, size: usize) -> usize {
    match call(function, [size, 1, 0]) {
        0 => std::process::exit(1),
        block => block,
    }
}

fn free(block: usize) {
    call(c"free", [block, 0, 0]);
}

fn freed(size: usize) -> usize {
    let block = malloc(size);
    write(block);
    free(block);
    block
}

fn write_and_free(offset: isize) {
    let block = malloc(SMALL);
    write(block.wrapping_add_signed(offset));
    free(block);
}

fn overflow_large() {
    let block = malloc(LARGE);
    for offset in 0..machine::page_size() {
        write(block + LARGE + offset);
    }
    free(block);
}

fn spill() -> Option<&'static str> {
    let block = malloc(MEDIUM);
    (0..4 * MEDIUM).for_each(|offset| write(block + offset));
    let is_clean = |block: usize| (0..MEDIUM).all(|offset| read(block + offset) == 0);
    (0..300).all(|_| is_clean(allocate(c"calloc", MEDIUM))).then_some("no new block had the data")
}

fn free_after_reuse() {
    let mut stale = None;
    // One call site, as below. A block that takes the first one's address stays live.
    for _ in 0..std::hint::black_box(ALLOCATIONS) {
        let block = malloc(SMALL);
        if stale == Some(block) {
            break;
        }
        free(block);
        stale.get_or_insert(block);
    }
    stale.into_iter().for_each(free);
}

fn use_after_free(misuse: fn(usize)) {
    let mut stale = None;
    // One call site for all blocks, since `typed` reuses a slot only there.
    for _ in 0..std::hint::black_box(ALLOCATIONS) {
        let block = freed(SMALL);
        stale.get_or_insert_with(|| misuse(block));
    }
}

fn read_after_free() -> Option<&'static str> {
    let block = malloc(SMALL);
    for offset in 0..SMALL {
        write(block + offset);
    }
    free(block);
    // A canary in the freed slot may hold the same byte by chance.
    let survivors = (0..SMALL).filter(|offset| read(block + offset) == b'A').count();
    (survivors < SMALL / 2).then_some("the data was wiped")
}

fn spray() -> Option<&'static str> {
    const SIZE: usize = 400;
    let mut stale = None;
    // One call site, as above.
    for _ in 0..std::hint::black_box(ALLOCATIONS) {
        let block = freed(SIZE);
        if std::hint::black_box(stale).is_some_and(|stale| block.abs_diff(stale) < SIZE) {
            return None;
        }
        stale.get_or_insert(block);
    }
    Some("no new block got its memory")
}
