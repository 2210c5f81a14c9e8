//! What the process offers: its environment, entropy, standard error and `errno`.

use core::ffi::{CStr, c_char};

use super::call::{Errno, call};

pub(crate) fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, which exists before any code runs.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The value of an environment variable, or nothing in a setuid or otherwise privileged process.
pub(crate) fn trusted_variable(name: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: as in `page_size`.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None;
    }
    let mut entry = environment();
    // SAFETY: the environment is null, or a null-terminated array of C strings.
    while let Some(&text) = unsafe { entry.as_ref() }.filter(|text| !text.is_null()) {
        // SAFETY: as above.
        let text = unsafe { CStr::from_ptr(text) }.to_bytes();
        if let Some([b'=', value @ ..]) = text.strip_prefix(name) {
            return Some(value);
        }
        entry = entry.wrapping_add(1);
    }
    None
}

fn environment() -> *const *const c_char {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: a plain read of libc's variable.
    let current = unsafe { environ };
    #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
    if current.is_null() {
        unsafe extern "C" {
            static __libc_stack_end: *const usize;
        }
        // SAFETY: a call from the loader comes before libc sets `environ`. The initial stack holds
        // the count of arguments, the arguments, a null, and then the environment.
        return unsafe { __libc_stack_end.add(*__libc_stack_end + 2).cast() };
    }
    current
}

/// Sixteen random bytes from the kernel, and whether they are the allocator's alone.
///
/// Where `getrandom` is refused they are the bytes that `execve` left, which libc uses too.
pub(crate) fn entropy() -> ([u8; 16], bool) {
    let mut bytes = [0; 16];
    let arguments = [bytes.as_mut_ptr() as usize, bytes.len(), libc::GRND_NONBLOCK as usize];
    // SAFETY: the buffer is as long as stated.
    if unsafe { call(libc::SYS_getrandom, arguments) } == Ok(bytes.len()) {
        return (bytes, true);
    }
    // SAFETY: Linux always points AT_RANDOM at sixteen bytes.
    (unsafe { *(libc::getauxval(libc::AT_RANDOM) as *const [u8; 16]) }, false)
}

/// Writes all of `bytes`, unless standard error refuses.
pub fn write_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the buffer is as long as stated.
        match unsafe { call(libc::SYS_write, [2, bytes.as_ptr() as usize, bytes.len()]) } {
            Ok(written @ 1..) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(Errno(libc::EINTR)) => {}
            _ => return,
        }
    }
}

/// Ends the process by `SIGABRT`, which is what makes fuzzers save their input.
pub fn abort() -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

pub(crate) use libc::{EINVAL, ENOMEM};

pub(crate) fn set_errno(value: i32) {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() = value };
}

/// Registers functions to run before `fork`, and after it in the parent and in the child.
pub(crate) fn at_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: libc drops the handlers if their library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}
