//! glibc's allocator or a sanitizer's, for a process in which Ravelin is disabled.
//!
//! The other functions may be called only once [`find`] or [`adopt`] has succeeded.

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::glibc;

/// In the order of `NAMES`.
#[derive(Clone, Copy)]
pub(crate) enum Function {
    Malloc,
    Calloc,
    Memalign,
    Realloc,
    Free,
    UsableSize,
    Trim,
    Mallopt,
    Mallinfo,
    MallocInfo,
    MallocStats,
    /// Only glibc 2.33 and later has it.
    Mallinfo2,
}

const NAMES: &str = "malloc calloc memalign realloc free malloc_usable_size malloc_trim mallopt mallinfo \
    malloc_info malloc_stats mallinfo2";

/// Looked up once, since libc's table may later be changed to name Ravelin's functions.
static ADDRESSES: [AtomicUsize; 12] = [const { AtomicUsize::new(0) }; 12];

/// Returns whether there is such an allocator.
pub(crate) fn find() -> bool {
    for (address, name) in ADDRESSES.iter().zip(NAMES.as_bytes().split(|&byte| byte == b' ')) {
        address.store(glibc::symbol(name).unwrap_or(0), Relaxed);
    }
    ADDRESSES[..Function::Mallinfo2 as usize].iter().all(|address| address.load(Relaxed) != 0)
}

/// Takes the first functions from a sanitizer instead, and returns whether it has them all.
///
/// # Safety
/// Each address is zero, or that of a function like the one in its place in [`Function`].
pub(super) unsafe fn adopt(functions: [usize; Function::Trim as usize]) -> bool {
    for (address, function) in ADDRESSES.iter().zip(functions) {
        address.store(function, Relaxed);
    }
    !functions.contains(&0)
}

/// Calls a function, with zeroes for the arguments that it does not take. Nothing means that glibc lacks it.
///
/// # Safety
/// The call is sound in C, and `R` is the function's result.
pub(crate) unsafe fn call<R>(function: Function, first: usize, second: usize) -> Option<R> {
    let address = ADDRESSES[function as usize].load(Relaxed);
    // SAFETY: the address is zero or that function's. Both calling conventions ignore spare arguments.
    unsafe {
        Some(transmute::<usize, Option<unsafe extern "C" fn(usize, usize) -> R>>(address)?(first, second))
    }
}

pub(crate) fn allocate(size: usize, align: usize, is_zeroed: bool) -> *mut u8 {
    const USUAL_ALIGN: usize = 16;
    debug_assert!(align.is_power_of_two());
    let (function, first, second) = match (align > USUAL_ALIGN, is_zeroed) {
        (true, _) => (Function::Memalign, align, size),
        (false, true) => (Function::Calloc, 1, size),
        (false, false) => (Function::Malloc, size, 0),
    };
    // SAFETY: any size is sound, and the alignment is a power of two. A block has `size` bytes.
    unsafe {
        let block: *mut u8 = call(function, first, second).unwrap_or_default();
        if is_zeroed && align > USUAL_ALIGN && !block.is_null() {
            block.write_bytes(0, size);
        }
        block
    }
}

/// # Safety
/// As for C's `realloc`.
pub(crate) unsafe fn reallocate(block: usize, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { call(Function::Realloc, block, size) }.unwrap_or_default()
}

/// # Safety
/// As for C's `free`.
pub(crate) unsafe fn free(block: usize) {
    // SAFETY: passed on to the caller.
    unsafe { call::<()>(Function::Free, block, 0) };
}
