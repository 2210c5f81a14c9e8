//! Holds a known amount of memory in a known function, and prints a heap profile.

use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

ravelin::configure!(ravelin::Options::new().heap_sample(512 << 10));

#[inline(never)]
fn keeps_300_mib() {
    for _ in 0..300 << 10 {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(1024)));
    }
}

#[inline(never)]
fn keeps_nothing() {
    for _ in 0..400 << 10 {
        black_box(Vec::<u8>::with_capacity(1024));
    }
}

fn main() {
    keeps_300_mib();
    keeps_nothing();
    let mut profile = String::new();
    assert_eq!(ravelin::write_heap_profile(&mut profile), Ok(true));
    print!("{profile}");
}
