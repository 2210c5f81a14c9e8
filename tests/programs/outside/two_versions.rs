//! Two versions of the crate in one program: each has its own heap, thread caches and options.

use std::alloc::{GlobalAlloc, Layout};

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

ravelin::configure!(ravelin::Options::new().profile(ravelin::Profile::Strict));

mod limited {
    later::configure!(not_global: later::Options::new().memory_limit(32 << 20));
}

fn use_both() {
    let (small, big) = (Layout::new::<[u8; 21]>(), Layout::new::<[u8; 64 << 20]>());
    for _ in 0..1000 {
        let ours = Box::new([0u8; 21]);
        // SAFETY: the layout has a size.
        let theirs = unsafe { later::Ravelin.alloc(small) };
        assert_eq!(
            (ravelin::usable_size(ours.as_ptr()), later::usable_size(ours.as_ptr())),
            (Some(21), None)
        );
        assert_eq!((ravelin::usable_size(theirs), later::usable_size(theirs)), (None, Some(21)));
        // SAFETY: allocated above, with this layout.
        unsafe { later::Ravelin.dealloc(theirs, small) };
    }
    // SAFETY: the layout has a size.
    assert!(unsafe { later::Ravelin.alloc(big) }.is_null());
    assert_eq!(ravelin::usable_size(vec![0u8; big.size()].as_ptr()), Some(big.size()));
}

fn main() {
    use_both();
    std::thread::spawn(use_both).join().unwrap();
    assert_eq!(ravelin::verify() + later::verify(), 0);
}
