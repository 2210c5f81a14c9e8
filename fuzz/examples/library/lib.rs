//! A library under test that chooses its own allocator and options, as a service's does.

use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

ravelin::configure!(ravelin::Options::new().memory_limit(1 << 20).locked(true));

pub fn handle(request: &[u8]) {
    let mut reply = black_box(vec![0u8; if request == b"big" { 2 << 20 } else { 24 }]);
    if request == b"damage" {
        // SAFETY: none. This is the bug, of which the panic below is only an effect.
        unsafe { reply.as_mut_ptr().wrapping_sub(1).write_volatile(0) };
    }
    assert!(request != b"damage" && request != b"panic", "the reply is wrong");
}
