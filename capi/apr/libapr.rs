//! APR's own functions, found on first use: this library also loads into programs that have no APR.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

/// `apr_pool_t`, of whose layout nothing is assumed.
pub(crate) type Pool = c_void;

/// `apr_vformatter_buff_t`.
#[repr(C)]
pub(crate) struct Cursor {
    pub(crate) next: *mut u8,
    pub(crate) end: *mut u8,
}

/// On x86-64 and on aarch64 a `va_list` argument is passed as its address.
pub(crate) type Arguments = *mut c_void;

type Cleanup = unsafe extern "C" fn(*const c_void) -> c_int;

macro_rules! import {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {$(
        pub(crate) fn $name() -> unsafe extern "C" fn($($argument),*) $(-> $result)? {
            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
            if ADDRESS.load(Relaxed).is_null() {
                const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!(),
                };
                ADDRESS.store(find(NAME), Relaxed);
            }
            // SAFETY: APR 1's headers give the function this type.
            unsafe { *core::ptr::from_ref(&ADDRESS.load(Relaxed)).cast() }
        }
    )+};
}

import! {
    apr_palloc(*mut Pool, usize) -> *mut c_void;
    apr_pool_clear(*mut Pool);
    apr_pool_destroy(*mut Pool);
    apr_pool_abort_get(*mut Pool) -> Option<unsafe extern "C" fn(c_int) -> c_int>;
    apr_pool_cleanup_register(*mut Pool, *const c_void, Cleanup, Cleanup);
    apr_vformatter(unsafe extern "C" fn(*mut Cursor) -> c_int, *mut Cursor, *const c_char, Arguments) -> c_int;
}

#[cold]
fn find(name: &CStr) -> *mut c_void {
    const LIBRARY: &CStr = c"libapr-1.so.0";
    // SAFETY: both names are C strings. The handle reaches a library that a plug-in loaded for itself
    // alone, and is never closed, so the address stays good.
    let address = unsafe {
        let library = libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlsym(if library.is_null() { libc::RTLD_NEXT } else { library }, name.as_ptr())
    };
    if address.is_null() {
        ravelin::raw::write_stderr(
            b"ravelin: the program uses APR's pools, but libapr-1.so.0 is not loaded\n",
        );
        ravelin::raw::abort();
    }
    address
}
