//! A library with its allocator in one module and its options in another, which nothing calls into.
#![forbid(unsafe_code)]

pub mod memory {
    #[global_allocator]
    static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
}

mod settings {
    ravelin::configure!(ravelin::Options::new().memory_limit(512 << 20));
}

pub fn fits(bytes: usize) -> bool {
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(bytes).is_ok()
}
