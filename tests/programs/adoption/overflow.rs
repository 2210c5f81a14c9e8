//! With an argument, reads one byte past a block, which only a tool that watches every access can notice.

use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

fn main() {
    let pool = ravelin::Pool::new();
    let words: Vec<_> = (0..500).map(|len| (pool.alloc(len).unwrap(), "x".repeat(len))).collect();
    assert!(words.iter().all(|(len, word)| **len == word.len()));
    let block = black_box(vec![1u8; 24]);
    // SAFETY: none with an argument. That is the bug.
    black_box(unsafe { block.as_ptr().add(22 + std::env::args().len()).read_volatile() });
    println!(
        "protected: {}, own block: {}",
        ravelin::PROTECTED,
        ravelin::usable_size(block.as_ptr()).is_some()
    );
}
