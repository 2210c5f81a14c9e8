//! Without its safe features, `lz4_flex` copies in wide steps through raw pointers.
#![no_main]

#[cfg(feature = "plain")]
use libfuzzer_sys::fuzz_target;
#[cfg(not(feature = "plain"))]
use ravelin::fuzz_target;

fuzz_target!(|data: &[u8]| {
    assert_eq!(lz4_flex::decompress(&lz4_flex::compress(data), data.len()).unwrap(), data);
    lz4_flex::decompress(data, 3 * data.len()).ok();
});
