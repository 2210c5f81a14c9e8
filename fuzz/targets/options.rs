//! Any bytes as the value of `RAVELIN_OPTIONS`.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| ravelin::fuzz_options(text));
