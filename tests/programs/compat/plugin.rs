//! A Rust library with Ravelin inside, for `unloader.c`.

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

#[unsafe(no_mangle)]
extern "C" fn run() -> i32 {
    let blocks: Vec<_> = (1..500).map(|size| vec![7u8; size]).collect();
    let exact = blocks.iter().all(|block| ravelin::usable_size(block.as_ptr()) == Some(block.len()));
    i32::from(!exact || ravelin::verify() != 0)
}
