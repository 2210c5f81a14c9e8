//! A harness for a library that has made Ravelin the global allocator already.
#![no_main]

ravelin::fuzz_target!(allocator: inherited, |request: &[u8]| service::handle(request));
