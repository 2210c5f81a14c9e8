//! One input of a C or C++ fuzz harness.

use core::ffi::{c_int, c_void};

type Test = unsafe extern "C" fn(data: *const u8, size: usize) -> c_int;

/// # Safety
/// `data` has `size` bytes, and `test` may be called with a copy of them.
#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_fuzz_input(test: Option<Test>, data: *const u8, size: usize) -> c_int {
    let Some(test) = test else { return -1 };
    debug_assert!(size == 0 || !data.is_null());
    // SAFETY: passed on to the caller.
    let input = if size == 0 { &[] } else { unsafe { core::slice::from_raw_parts(data, size) } };
    // SAFETY: the copy stands for the caller's bytes.
    ravelin::fuzz_bytes(input, |copy| unsafe { test(copy.as_ptr(), copy.len()) })
}

#[unsafe(no_mangle)]
#[cfg_attr(ravelin_without = "fuzz", allow(unused_variables, reason = "there is nothing to check"))]
extern "C" fn ravelin_fuzz_access(address: *const c_void, size: usize, is_write: c_int) {
    #[cfg(not(ravelin_without = "fuzz"))]
    {
        use ravelin::raw::{Direction, check_traced};
        check_traced(if is_write == 0 { Direction::Read } else { Direction::Write }, address.addr(), size);
    }
}
