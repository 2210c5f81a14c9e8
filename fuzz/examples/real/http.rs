//! `httparse` scans with vector instructions.
#![no_main]

#[cfg(feature = "plain")]
use libfuzzer_sys::fuzz_target;
#[cfg(not(feature = "plain"))]
use ravelin::fuzz_target;

fuzz_target!(|data: &[u8]| {
    let mut headers = vec![httparse::EMPTY_HEADER; 8];
    httparse::Request::new(&mut headers).parse(data).ok();
    httparse::Response::new(&mut headers).parse(data).ok();
    httparse::parse_headers(data, &mut headers).ok();
});
