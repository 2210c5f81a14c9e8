//! A round trip through a real parser, for measuring speed.
#![no_main]

#[cfg(feature = "plain")]
use libfuzzer_sys::fuzz_target;
#[cfg(not(feature = "plain"))]
use ravelin::fuzz_target;

fuzz_target!(|data: &[u8]| {
    if let Ok(value) = serde_json::from_slice::<serde_json::Value>(data) {
        serde_json::from_str::<serde_json::Value>(&value.to_string()).ok();
    }
});
