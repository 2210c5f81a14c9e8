//! Overflows its stack, which Rust's runtime reports from a `SIGSEGV` handler.

use std::hint::black_box;

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { recurse(depth + 1) + *black_box(Box::new(1)) }
}

fn main() {
    drop(black_box(vec![0; 100]));
    recurse(0);
}
