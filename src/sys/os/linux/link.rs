//! Symbols that the program may or may not define.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU8;

/// Lends its mangled name, which differs between versions of the crate, to the symbol that
/// `configure!` defines. A constant would lose its name to the optimiser, and on aarch64 so would a
/// static that is not `used`: LLVM merges small ones.
#[doc(hidden)]
#[used]
pub static ANCHOR: AtomicU8 = AtomicU8::new(0);

/// The address of a symbol, or zero if nothing defines it.
macro_rules! weak_address {
    ($symbol:literal $(, $operand:ident = sym $path:path)?) => {{
        let address: usize;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: reads the symbol's entry in the global offset table.
        unsafe {
            core::arch::asm!(concat!(".weak ", $symbol),
                concat!("mov {0}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address, $($operand = sym $path,)? options(nostack, pure, nomem, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: reads the symbol's entry in the global offset table.
        unsafe {
            core::arch::asm!(concat!(".weak ", $symbol), concat!("adrp {0}, :got:", $symbol),
                concat!("ldr {0}, [{0}, #:got_lo12:", $symbol, "]"),
                out(reg) address, $($operand = sym $path,)? options(nostack, pure, nomem, preserves_flags));
        }
        address
    }};
}

/// The text of a C program's `const char *ravelin_options`.
pub(crate) fn c_options() -> Option<&'static [u8]> {
    let variable = weak_address!("ravelin_options") as *const *const c_char;
    // SAFETY: the header declares the symbol as a pointer to a C string, or null.
    unsafe { variable.as_ref().filter(|text| !text.is_null()).map(|&text| CStr::from_ptr(text).to_bytes()) }
}

/// Whether the program is built with AddressSanitizer.
#[inline]
pub(crate) fn has_address_sanitizer() -> bool {
    weak_address!("__asan_init") != 0
}

/// The address of the static that `configure!` made, or zero.
pub(crate) fn rust_options() -> usize {
    let variable = weak_address!("{anchor}.options", anchor = sym ANCHOR) as *const usize;
    // SAFETY: `define_rust_options!` defines the symbol as one address.
    unsafe { variable.as_ref() }.copied().unwrap_or(0)
}

/// Defines the symbol that [`rust_options`] reads. It is weak, because link-time optimisation can
/// put it in one object with the weak reference.
#[doc(hidden)]
#[macro_export]
macro_rules! define_rust_options {
    ($options:path) => {
        ::core::arch::global_asm!(
            ".pushsection .data.rel.ro.ravelin,\"aw\",@progbits",
            ".balign 8",
            ".weak {anchor}.options",
            "{anchor}.options:",
            ".quad {value}",
            ".popsection",
            anchor = sym $crate::raw::ANCHOR,
            value = sym $options,
        );
    };
}

/// Runs a function when the program exits, or when the library that holds this crate is unloaded.
macro_rules! on_unload {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".fini_array")]
        static ON_UNLOAD: extern "C" fn() = $function;
    };
}
pub(crate) use on_unload;
