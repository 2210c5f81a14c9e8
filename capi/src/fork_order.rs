//! Makes the heap's `fork` handlers the first to be registered, so that the heap is locked last.
//!
//! Another library's constructor may run before this one's: before glibc 2.34 libpthread takes the one place
//! that `initfirst` has, and a program's own constructors come last anyway. So the first call of
//! `pthread_atfork`, which each file links statically and which leads here, registers the heap's handlers too.

use core::ffi::{c_int, c_void};

use ravelin::raw::library::{self, ForkHandler};

use crate::cxx::arch::jump;
use crate::cxx::{export_matching, operator};

// Weak, so that a static program that can fork gets libc's.
operator!("__register_atfork", jump!(), target = sym register);
export_matching!("__register_atfor[k]");

unsafe extern "C" fn register(
    before: ForkHandler,
    in_parent: ForkHandler,
    in_child: ForkHandler,
    library: *mut c_void,
) -> c_int {
    ravelin::raw::watch_forks();
    // SAFETY: passed on to the C caller.
    library::libcs_register_atfork().map_or(0, |next| unsafe { next(before, in_parent, in_child, library) })
}
