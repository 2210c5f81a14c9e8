//! `ravelin_write_heap_profile`.

use core::ffi::{CStr, c_char, c_int};

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_write_heap_profile(path: *const c_char) -> c_int {
    // SAFETY: the caller gives null or a C string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    ravelin::raw::write_profile_file(path).err().unwrap_or(0)
}
