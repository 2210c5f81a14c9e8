//! Uses the whole API where the system's allocator serves. `run` returns 1, or panics.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::mpsc;

use ravelin::{Options, Partition, Pool, Ravelin};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

ravelin::configure!(Options::new().profile(ravelin::Profile::Strict).memory_limit(1 << 20));

fn pools_keep_their_order() {
    let (sender, log) = mpsc::channel();
    let note = |pool: &Pool, step: &'static str| {
        let sender = sender.clone();
        pool.on_reset(move || sender.send(step).unwrap()).unwrap();
    };
    let mut pool = Pool::new();
    note(&pool, "older");
    note(&pool, "newer");
    note(&pool.subpool().unwrap(), "dropped child");
    let child = pool.subpool().unwrap();
    note(&child, "forgotten child");
    std::mem::forget(child);
    assert_eq!((&*pool.alloc_str("text").unwrap(), &*pool.alloc_str("").unwrap()), ("text", ""));
    pool.reset();
    assert!(log.try_iter().eq(["dropped child", "forgotten child", "newer", "older"]));

    let mut squares = allocator_api2::vec::Vec::new_in(&pool);
    squares.extend((0..1000u32).map(|n| n * n));
    squares.truncate(10);
    squares.shrink_to_fit();
    assert_eq!(squares[9], 81);
}

#[unsafe(no_mangle)]
pub extern "C" fn run() -> u32 {
    const { assert!(!ravelin::PROTECTED) };
    let mut numbers = Vec::new();
    (0..1 << 19).for_each(|number| numbers.push(number));
    assert!(numbers.iter().copied().eq(0..1 << 19));
    assert_eq!(
        (ravelin::usable_size(numbers.as_ptr()), ravelin::object_size(numbers.as_ptr())),
        (None, None)
    );
    assert_eq!((ravelin::verify(), ravelin::trim(), ravelin::stats().live_blocks), (0, false, 0));
    assert_eq!(ravelin::write_heap_profile(&mut String::new()), Ok(false));
    assert_eq!(ravelin::fuzz_input(|| 7), 7);
    ravelin::set_violation_hook(Some(|_| unreachable!()));
    let (keys, layout) = (Partition::named("keys"), Layout::from_size_align(100, 4096).unwrap());
    // SAFETY: the layout has a size, and the block is freed as it was last made.
    unsafe {
        let block = keys.realloc(keys.alloc_zeroed(layout), layout, 9000);
        assert!(block.addr() % 4096 == 0 && *block.add(99) == 0);
        Ravelin.dealloc(block, Layout::from_size_align_unchecked(9000, 4096));
    }
    pools_keep_their_order();
    1
}
