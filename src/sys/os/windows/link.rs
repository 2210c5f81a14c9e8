//! What the linker gathers: it sorts the sections of one name by what follows the `$`.

use core::sync::atomic::AtomicU8;

use crate::sys::arch::load::load_word;

/// Tells this version of the crate from others, by its address and by its mangled name.
#[doc(hidden)]
#[used]
pub static ANCHOR: AtomicU8 = AtomicU8::new(0);

#[used]
#[unsafe(link_section = ".ravelin$a")]
static BEFORE_OPTIONS: [usize; 2] = [0; 2];
#[used]
#[unsafe(link_section = ".ravelin$z")]
static AFTER_OPTIONS: [usize; 2] = [0; 2];

/// The address of the static that `configure!` made, or zero.
pub(crate) fn rust_options() -> usize {
    let (first, end) = (&raw const BEFORE_OPTIONS as usize, &raw const AFTER_OPTIONS as usize);
    // SAFETY: the section holds pairs from `define_rust_options!`, and words of zeroes as padding.
    let word = |address| unsafe { load_word(address) };
    let entry = (first..end).step_by(size_of::<usize>()).find(|&at| word(at) == &raw const ANCHOR as usize);
    entry.map_or(0, |at| word(at + size_of::<usize>()))
}

/// Defines the entry that [`rust_options`] reads, and a symbol that a second use would define again.
#[doc(hidden)]
#[macro_export]
macro_rules! define_rust_options {
    ($options:path) => {
        const _: () = {
            #[repr(C)]
            struct Entry(&'static ::core::sync::atomic::AtomicU8, &'static $crate::Options);

            #[used]
            #[unsafe(link_section = ".ravelin$m")]
            static ENTRY: Entry = Entry(&$crate::raw::ANCHOR, &$options);

            // GNU's linker drops a section that nothing names, but keeps constructors.
            extern "C" fn keep() {
                ::core::hint::black_box(&ENTRY);
            }
            #[used]
            #[unsafe(link_section = ".CRT$XCU")]
            static KEEP: extern "C" fn() = keep;
        };
        ::core::arch::global_asm!(
            ".globl {anchor}.configure_may_be_used_only_once",
            "{anchor}.configure_may_be_used_only_once:",
            "int3",
            anchor = sym $crate::raw::ANCHOR,
        );
    };
}

pub(crate) const PROCESS_DETACH: u32 = 0;
pub(crate) const THREAD_ATTACH: u32 = 2;
pub(crate) const THREAD_DETACH: u32 = 3;

/// Has the loader call a function for one reason, after Rust's thread-local destructors in `.CRT$XLB`.
macro_rules! on_loader_call {
    ($reason:path, $function:path) => {
        const _: () = {
            unsafe extern "C" {
                static _tls_used: u8;
            }

            extern "system" fn callback(_module: usize, reason: u32, _: usize) {
                // The linker tells the loader of callbacks only if something names the C runtime's list of them.
                core::hint::black_box(&raw const _tls_used);
                if reason == $reason {
                    $function();
                }
            }

            #[used]
            #[unsafe(link_section = ".CRT$XLY")]
            static CALLBACK: extern "system" fn(usize, u32, usize) = callback;
        };
    };
}
pub(crate) use on_loader_call;

/// Runs a function when the program exits, or when the library that holds this crate is unloaded.
///
/// A return from `main` goes through `atexit`, while the other threads still live. `process::exit` does not.
macro_rules! on_unload {
    ($function:path) => {
        const _: () = {
            use core::sync::atomic::{AtomicBool, Ordering};

            use $crate::sys::os::link::{PROCESS_DETACH, on_loader_call};

            unsafe extern "C" {
                safe fn atexit(function: extern "C" fn()) -> core::ffi::c_int;
            }

            extern "C" fn run_once() {
                static HAS_RUN: AtomicBool = AtomicBool::new(false);
                if !HAS_RUN.swap(true, Ordering::Relaxed) {
                    $function();
                }
            }

            extern "C" fn register() {
                atexit(run_once);
            }

            #[used]
            #[unsafe(link_section = ".CRT$XCU")]
            static REGISTER: extern "C" fn() = register;
            on_loader_call!(PROCESS_DETACH, run_once);
        };
    };
}
pub(crate) use on_unload;

// The rest concerns the C libraries and `fork`, which Windows does not have.

pub(crate) fn c_options() -> Option<&'static [u8]> {
    None
}

pub(crate) fn harness_options() -> usize {
    0
}

pub(crate) fn library_hook() -> usize {
    0
}

pub(crate) fn malloc_in_force() -> usize {
    0
}

pub(crate) fn is_single_threaded() -> bool {
    false
}
