//! Symbols that the program may or may not define.

use core::ffi::{CStr, c_char, c_void};
use core::mem::transmute;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

/// Lends its mangled name, which differs between versions of the crate, to the symbol that
/// `configure!` defines. A constant would lose its name to the optimiser, and on aarch64 so would a
/// static that is not `used`: LLVM merges small ones.
#[doc(hidden)]
#[used]
pub static ANCHOR: AtomicU8 = AtomicU8::new(0);

/// The address of a symbol, or zero if nothing defines it.
macro_rules! weak_address {
    ($symbol:literal $($operand:tt)*) => {
        bound_address!(concat!(".weak ", $symbol), $symbol $($operand)*)
    };
}

/// The address that the loader has bound a symbol to, after a directive. The compiler cannot see through it.
macro_rules! bound_address {
    ($directive:expr, $symbol:literal $(, $operand:ident = sym $path:path)?) => {{
        let address: usize;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: reads the symbol's entry in the global offset table.
        unsafe {
            core::arch::asm!($directive,
                concat!("mov {0}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address, $($operand = sym $path,)? options(nostack, pure, nomem, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: reads the symbol's entry in the global offset table.
        unsafe {
            core::arch::asm!($directive, concat!("adrp {0}, :got:", $symbol),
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

/// If the program has AddressSanitizer: its `malloc`, `calloc`, `memalign`, `realloc`, `free` and
/// `malloc_usable_size`, by names that no other allocator takes.
pub(super) fn sanitizer_allocator() -> Option<[usize; 6]> {
    (weak_address!("__asan_init") != 0).then(|| {
        [
            weak_address!("__interceptor_malloc"),
            weak_address!("__interceptor_calloc"),
            weak_address!("__interceptor_memalign"),
            weak_address!("__interceptor_realloc"),
            weak_address!("__interceptor_free"),
            weak_address!("__interceptor_malloc_usable_size"),
        ]
    })
}

/// Whether the process has never started a thread. Only glibc 2.32 and later can tell.
pub(crate) fn is_single_threaded() -> bool {
    let flag = weak_address!("__libc_single_threaded") as *const AtomicU8;
    // SAFETY: the symbol is one byte of libc's, which changes before the first thread starts.
    unsafe { flag.as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}

/// Where glibc has registered each thread's area for `rseq`, from the thread pointer. Nothing if it has not.
pub(super) fn rseq_offset() -> Option<isize> {
    let (offset, size) =
        (weak_address!("__rseq_offset") as *const isize, weak_address!("__rseq_size") as *const u32);
    // SAFETY: each is null, or a constant of the loader's that has this type.
    unsafe { offset.as_ref().copied().filter(|_| size.as_ref().is_some_and(|&size| size != 0)) }
}

/// The functions that the program's own calls reach. They may be the program's own.
pub(crate) struct InForce {
    pub(crate) malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    pub(crate) realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    pub(crate) free: unsafe extern "C" fn(*mut c_void),
}

#[inline(always)]
#[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
pub(crate) fn in_force() -> InForce {
    let [malloc, realloc, free] =
        [bound_address!("", "malloc"), bound_address!("", "realloc"), bound_address!("", "free")];
    // SAFETY: each address is that of the C function with its name.
    unsafe { InForce { malloc: transmute(malloc), realloc: transmute(realloc), free: transmute(free) } }
}

/// The address of the `malloc` that the program's own calls reach.
pub(crate) fn malloc_in_force() -> usize {
    in_force().malloc as usize
}

/// The `ravelin_object_size` of a `libravelin.so` in the process, whose heap is not this copy's.
pub(crate) fn library_object_size() -> Option<extern "C" fn(*const u8) -> usize> {
    let address = weak_address!("ravelin_object_size");
    // SAFETY: the address is zero or that of the function, which reads nothing through its argument.
    unsafe { transmute::<usize, Option<extern "C" fn(*const u8) -> usize>>(address) }
}

/// Whether the program has libFuzzer, or a fuzzer with its interface.
pub(crate) fn has_libfuzzer() -> bool {
    weak_address!("LLVMFuzzerMutate") != 0
}

/// The bounds of the program's coverage counters and of its table of their places, and libFuzzer's functions
/// that take each.
#[cfg(fuzzing)]
pub(super) fn coverage_symbols() -> [[usize; 3]; 2] {
    [
        [
            weak_address!("__start___sancov_cntrs"),
            weak_address!("__stop___sancov_cntrs"),
            weak_address!("__sanitizer_cov_8bit_counters_init"),
        ],
        [
            weak_address!("__start___sancov_pcs"),
            weak_address!("__stop___sancov_pcs"),
            weak_address!("__sanitizer_cov_pcs_init"),
        ],
    ]
}

/// The address of `_dl_find_object`, or zero before glibc 2.35.
pub(super) fn object_finder() -> usize {
    weak_address!("_dl_find_object")
}

/// The address of the loader's `struct r_debug`, or zero.
pub(super) fn loaders_list() -> usize {
    if cfg!(target_env = "musl") {
        let variable = weak_address!("_dl_debug_addr") as *const usize;
        // SAFETY: the symbol is one address.
        unsafe { variable.as_ref() }.copied().unwrap_or(0)
    } else {
        weak_address!("_r_debug")
    }
}

/// The address of the ELF header of the file that holds this code, or zero if the linker does not say.
pub(super) fn own_header() -> usize {
    bound_address!(".weak __ehdr_start; .hidden __ehdr_start", "__ehdr_start")
}

/// The address of `gnu_get_libc_version`, which nobody wraps, or zero.
pub(super) fn function_of_glibc() -> usize {
    weak_address!("gnu_get_libc_version")
}

/// The 36 of glibc 2.36. Nothing with another libc, or in a static program that has left the function out.
pub(super) fn glibc_minor() -> Option<u32> {
    // SAFETY: the address is zero or that of the function, which returns a constant C string.
    let version = unsafe {
        CStr::from_ptr(transmute::<usize, Option<extern "C" fn() -> *const c_char>>(function_of_glibc())?())
    };
    version.to_str().ok()?.split('.').nth(1)?.parse().ok()
}

/// The address of `pthread_getattr_default_np`, or zero.
pub(super) fn thread_defaults_getter() -> usize {
    weak_address!("pthread_getattr_default_np")
}

/// The address of the function that `define_library_hook!` named, or zero outside the C libraries.
pub(crate) fn library_hook() -> usize {
    let variable = weak_address!("{anchor}.library", anchor = sym ANCHOR) as *const usize;
    // SAFETY: the macro defines the symbol as one address.
    unsafe { variable.as_ref() }.copied().unwrap_or(0)
}

/// Names the function that applies the configuration file. It may be called before any constructor.
#[doc(hidden)]
#[macro_export]
macro_rules! define_library_hook {
    ($function:path) => {
        const _: $crate::raw::LibraryHook = $function;
        ::core::arch::global_asm!(
            ".pushsection .data.rel.ro.ravelin_library,\"aw\",@progbits",
            ".balign 8",
            ".weak {anchor}.library",
            ".hidden {anchor}.library",
            "{anchor}.library:",
            ".quad {function}",
            ".popsection",
            anchor = sym $crate::raw::ANCHOR,
            function = sym $function,
        );
    };
}

/// The function of this name that comes after this library's own. A static program has none.
#[cfg(target_env = "gnu")]
pub(super) fn next_function(name: &CStr) -> Option<usize> {
    type Dlsym = Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> usize>;
    let dlsym = weak_address!("dlsym");
    // SAFETY: the address is zero or that of `dlsym`.
    let address = unsafe { transmute::<usize, Dlsym>(dlsym)?(libc::RTLD_NEXT, name.as_ptr()) };
    (address != 0).then_some(address)
}

/// The address of the static that `configure!` made, or zero.
pub(crate) fn rust_options() -> usize {
    let variable = weak_address!("{anchor}.options", anchor = sym ANCHOR) as *const usize;
    // SAFETY: `define_rust_options!` defines the symbol as one address.
    unsafe { variable.as_ref() }.copied().unwrap_or(0)
}

/// The address of the static that `fuzz_target!` made, or zero.
pub(crate) fn harness_options() -> usize {
    let variable = weak_address!("{anchor}.harness", anchor = sym ANCHOR) as *const usize;
    // SAFETY: `define_harness_options!` defines the symbol as one address.
    unsafe { variable.as_ref() }.copied().unwrap_or(0)
}

/// Defines the symbol that [`harness_options`] reads.
#[doc(hidden)]
#[macro_export]
macro_rules! define_harness_options {
    ($options:path) => {
        ::core::arch::global_asm!(
            ".pushsection .data.rel.ro.ravelin_harness,\"aw\",@progbits",
            ".balign 8",
            ".weak {anchor}.harness",
            "{anchor}.harness:",
            ".quad {value}",
            ".popsection",
            anchor = sym $crate::raw::ANCHOR,
            value = sym $options,
        );
    };
}

/// Defines the symbol that [`rust_options`] reads. It is weak, because link-time optimisation can
/// put it in one object with the weak reference. The other symbol makes a second use fail.
#[doc(hidden)]
#[macro_export]
macro_rules! define_rust_options {
    ($options:path) => {
        ::core::arch::global_asm!(
            ".pushsection .data.rel.ro.ravelin,\"aw\",@progbits",
            ".balign 8",
            ".globl {anchor}.configure_may_be_used_only_once",
            "{anchor}.configure_may_be_used_only_once:",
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
