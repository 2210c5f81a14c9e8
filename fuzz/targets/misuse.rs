//! The same with heap bugs among the calls. Each must be reported as what it is, and the heap must go on.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| ravelin::fuzz_actions(script, true));
