//! The C heap, called so that the compiler cannot see, and remove, a deliberate bug.

use std::ffi::{CStr, c_void};
use std::{mem, ptr};

fn address(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Calls a function of up to three word-sized arguments. Exits if there is none of that name.
///
/// # Safety
/// The call must be sound, unless the process exists only to be damaged.
pub unsafe fn call(name: &CStr, [a, b, c]: [usize; 3]) -> usize {
    type Function = Option<unsafe extern "C" fn(usize, usize, usize) -> usize>;
    // SAFETY: the address is null or a function's, and both calling conventions ignore spare arguments.
    match unsafe { mem::transmute::<*mut c_void, Function>(address(name)) } {
        // SAFETY: passed on to the caller.
        Some(function) => unsafe { function(a, b, c) },
        None => std::process::exit(127),
    }
}

/// The file that `malloc` comes from. Calls it once, so that it starts up.
pub fn origin() -> Option<&'static [u8]> {
    // SAFETY: any size is sound.
    unsafe { call(c"malloc", [1, 0, 0]) };
    let (no_text, nowhere) = (ptr::null(), ptr::null_mut());
    let mut info =
        libc::Dl_info { dli_fname: no_text, dli_fbase: nowhere, dli_sname: no_text, dli_saddr: nowhere };
    // SAFETY: on success the name is a C string of the loader's, for a file that stays loaded.
    unsafe {
        (libc::dladdr(address(c"malloc"), &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).to_bytes())
    }
}

/// A probe must not write the heap profile that is meant for the program.
pub fn exit_without_destructors() -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}
