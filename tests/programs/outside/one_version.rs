//! An outside project's program. With an argument it overflows a block.

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

fn main() {
    let mut block = std::thread::spawn(|| vec![7u8; 21]).join().unwrap();
    assert_eq!(ravelin::usable_size(block.as_ptr()), Some(21));
    if std::env::args().len() > 1 {
        // SAFETY: none; this is the bug.
        unsafe { std::hint::black_box(block.as_mut_ptr()).add(21).write_volatile(0) };
    }
}
