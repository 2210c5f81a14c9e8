//! The environment's variables, also before libc has started.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::auxiliary::is_privileged;

/// Null, or an array of C strings that ends with null.
pub(crate) type Variables = *const *const c_char;

static GIVEN: AtomicPtr<*const c_char> = AtomicPtr::new(core::ptr::null_mut());

/// The value of an environment variable, or nothing in a privileged process.
pub fn trusted_variable(name: &[u8]) -> Option<&'static [u8]> {
    if is_privileged() {
        return None;
    }
    let mut entry = variables();
    // SAFETY: see `Variables`.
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

/// For a constructor that may run before libc's, which sets `environ`. Only glibc gives it arguments.
///
/// # Safety
/// `third_argument` is the constructor's.
pub(crate) unsafe fn remember(third_argument: Variables) {
    if cfg!(target_env = "gnu") {
        debug_assert!(third_argument.is_aligned());
        GIVEN.store(third_argument.cast_mut(), Relaxed);
    }
}

fn variables() -> Variables {
    unsafe extern "C" {
        static mut environ: Variables;
    }
    // SAFETY: a plain read of libc's variable.
    let known = [unsafe { environ }, GIVEN.load(Relaxed).cast_const()];
    known.into_iter().find(|variables| !variables.is_null()).unwrap_or_else(on_the_first_stack)
}

/// For a call that comes before both constructors.
///
/// The stack starts with the count of arguments, but a loader that was run as a command may have overwritten
/// that. So this finds the auxiliary vector, which follows the environment, and goes backwards.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
fn on_the_first_stack() -> Variables {
    use crate::sys::arch::load::load_word;
    const WORD: usize = size_of::<usize>();
    /// The vector's keys are small numbers, which no pointer is.
    const KEYS: core::ops::Range<usize> = 1..4096;
    unsafe extern "C" {
        safe static __libc_stack_end: usize;
    }
    // The kernel put these bytes above the vector.
    let random = super::auxiliary::auxiliary(libc::AT_RANDOM);
    let words = __libc_stack_end..random.saturating_sub(WORD - 1);
    // SAFETY: the stack is mapped between those two places.
    let word = |at: usize| if words.contains(&at) { unsafe { load_word(at) } } else { 0 };
    let is_entry = |&at: &usize| word(at) == libc::AT_RANDOM as usize && word(at + WORD) == random;
    let Some(mut at) = words.clone().step_by(WORD).rfind(is_entry) else { return core::ptr::null() };
    while KEYS.contains(&word(at - 2 * WORD)) {
        at -= 2 * WORD;
    }
    // One null ends the environment, and the one before it ends the arguments.
    at -= WORD;
    while word(at - WORD) != 0 {
        at -= WORD;
    }
    at as Variables
}

/// Elsewhere libc has set `environ` before any other code runs.
#[cfg(not(all(target_env = "gnu", not(target_feature = "crt-static"))))]
fn on_the_first_stack() -> Variables {
    core::ptr::null()
}
