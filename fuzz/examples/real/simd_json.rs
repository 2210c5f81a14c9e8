//! `simd-json` parses in place, with vector instructions.
#![no_main]

#[cfg(feature = "plain")]
use libfuzzer_sys::fuzz_target;
#[cfg(not(feature = "plain"))]
use ravelin::fuzz_target;

fuzz_target!(|data: &[u8]| {
    simd_json::to_borrowed_value(&mut data.to_vec()).ok();
});
