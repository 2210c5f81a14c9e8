//! Correct calls on a heap of any profile, against a model. Nothing may be reported.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| ravelin::fuzz_actions(script, false));
