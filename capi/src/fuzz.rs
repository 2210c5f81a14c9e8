//! One input of a C or C++ fuzz harness.

use core::ffi::c_int;

type Test = unsafe extern "C" fn(data: *const u8, size: usize) -> c_int;

/// # Safety
/// `test` may be called with these arguments.
#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_fuzz_input(test: Option<Test>, data: *const u8, size: usize) -> c_int {
    // SAFETY: passed on to the caller.
    test.map_or(-1, |test| ravelin::fuzz_input(|| unsafe { test(data, size) }))
}
