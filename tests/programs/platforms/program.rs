//! Run on every platform: `program correct`, or `program overflow`.

use std::hint::black_box;
use std::thread;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

const LIMIT: usize = 256 << 20;

ravelin::configure!(ravelin::Options::new().memory_limit(LIMIT));

fn main() {
    let lengths = |step: usize| (0..2000).map(move |number| number * step % 5000);
    let make =
        |&step| (step, thread::spawn(move || lengths(step).map(|len| "x".repeat(len)).collect::<Vec<_>>()));
    // qemu 7.2 loses memory tags when two threads are the first to touch a page.
    let has_tags = std::env::var("RAVELIN_OPTIONS").is_ok_and(|options| options.contains("tagging="));
    for steps in [7, 11, 13].chunks(if has_tags { 1 } else { 3 }) {
        for (step, maker) in steps.iter().map(make).collect::<Vec<_>>() {
            assert!(maker.join().unwrap().iter().map(String::len).eq(lengths(step)));
        }
    }
    assert!(black_box(Vec::<u8>::new()).try_reserve(2 * LIMIT).is_err(), "the options were not compiled in");

    let mut block = black_box(vec![0u8; 24]);
    assert_eq!(ravelin::usable_size(block.as_ptr()), Some(24));
    if std::env::args().any(|argument| argument == "overflow") {
        // SAFETY: none. This is the bug.
        unsafe { block.as_mut_ptr().add(24).write_volatile(b'x') };
    }
    drop(black_box(block));
    assert_eq!(ravelin::verify(), 0);
    println!("correct");
}
