//! The functions of `ravelin.h` that look at the heap.

use core::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn ravelin_verify() -> usize {
    ravelin::verify()
}

#[unsafe(no_mangle)]
extern "C" fn ravelin_object_size(pointer: *const c_void) -> usize {
    ravelin::object_size(pointer).unwrap_or(usize::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn ravelin_trim() -> c_int {
    ravelin::trim().into()
}
