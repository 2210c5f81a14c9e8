//! A harness on Ravelin. Only its `use` differs from any other `cargo fuzz` target.
#![no_main]

mod planted;

#[cfg(feature = "plain")]
use libfuzzer_sys::fuzz_target;
#[cfg(not(feature = "plain"))]
use ravelin::fuzz_target;

fuzz_target!(|data: &[u8]| {
    let mut store = planted::Store::default();
    data.split(|&byte| byte == b';').for_each(|command| store.apply(command));
});
