//! The heap bugs that `ravelin check` commits, each in a process of its own.
//!
//! All of this is undefined behaviour on purpose. The compiler sees only opaque calls and volatile accesses.

use std::ffi::CStr;

use crate::sys::{heap, machine};

const SMALL: usize = 24;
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

pub const BUGS: [Bug; 13] = [
    bug!("overflow by one byte", None, write_and_free(SMALL as isize)),
    bug!("underflow by one byte", None, write_and_free(-1)),
    bug!("overflow of a large block", None, overflow_large()),
    bug!("double free", None, free(freed(SMALL))),
    bug!("free inside a block", None, free(malloc(64) + 16)),
    bug!("free of a global", None, free(&raw const NOT_HEAP as usize)),
    bug!("free with the wrong size", None, call(c"free_sized", [malloc(SMALL), 2 * SMALL, 0])),
    bug!("write after free", None, write_after_free()),
    bug!("large block used after free", None, read(freed(LARGE))),
    Bug { name: "read after free", needs: None, commit: read_after_free },
    Bug { name: "spray at a dangling pointer", needs: Some("--profile sweep"), commit: spray },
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

/// A fault on a null pointer must not pass for a defence.
fn malloc(size: usize) -> usize {
    match call(c"malloc", [size, 0, 0]) {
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

fn write_after_free() {
    let mut stale = None;
    // One call site for all blocks, since `typed` reuses a slot only there.
    for _ in 0..std::hint::black_box(ALLOCATIONS) {
        let block = freed(SMALL);
        stale.get_or_insert_with(|| write(block));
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
