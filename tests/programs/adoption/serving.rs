//! Prints who serves it. Each feature adds one way to use Ravelin. With an argument it overflows its stack.
#![forbid(unsafe_code)]

#[cfg(feature = "global")]
#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

#[cfg(feature = "options")]
ravelin::configure!(ravelin::Options::new().delay(64));

#[cfg(feature = "pools")]
ravelin::configure!(not_global: ravelin::Options::new().memory_limit(1 << 20));

fn recurse(depth: u64) -> u64 {
    if std::hint::black_box(depth) == u64::MAX { 0 } else { recurse(depth + 1) + 1 }
}

fn main() {
    if std::env::args().len() > 1 {
        recurse(0);
    }
    let serving = ravelin::serving();
    println!("rust={} malloc={}", serving.rust, serving.malloc);
    if cfg!(feature = "pools") {
        assert!(ravelin::Pool::new().alloc_slice(&vec![0u8; 2 << 20]).is_err());
    }
}
