//! C's allocation functions, as glibc behaves. [`export_malloc!`](crate::export_malloc) gives them their symbols.
//!
//! # Safety
//! Each unsafe function asks of its caller what C asks.
#![allow(clippy::missing_safety_doc, reason = "stated once, above")]

mod info;
mod replaced;

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use info::if_disabled;
pub use info::{Info, mallinfo, mallinfo2, malloc_info, malloc_stats, mallopt};
pub use replaced::is_replaced;

use crate::block::{C_ALIGN, Claim, Kind, Request};
use crate::global;
use crate::sys::os::process::{self, EINVAL, ENOMEM};
use crate::sys::os::substitute::Function;
use crate::sys::os::{environment, link};

const UNSIZED: Claim = Claim::unsized_of(Kind::Malloc);

#[inline(always)]
pub fn malloc(size: usize) -> *mut c_void {
    global::allocate(Request::malloc(size)).cast()
}

/// A product that would wrap becomes a size that no allocation can have.
#[inline(always)]
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    global::allocate(Request::malloc(count.saturating_mul(size)).zeroed()).cast()
}

#[inline(always)]
unsafe fn release(pointer: *mut c_void, claim: Claim) {
    if !pointer.is_null() {
        // SAFETY: passed on to the caller.
        unsafe { global::free(pointer.cast(), claim) }
    }
}

#[inline(always)]
pub unsafe fn free(pointer: *mut c_void) {
    // SAFETY: passed on to the caller.
    unsafe { release(pointer, UNSIZED) }
}

#[inline(always)]
pub unsafe fn free_sized(pointer: *mut c_void, size: usize) {
    // SAFETY: passed on to the caller.
    unsafe { free_aligned_sized(pointer, C_ALIGN, size) }
}

/// glibc's calls `free`, so a program with an allocator of its own need not define this.
#[inline(always)]
pub unsafe fn free_aligned_sized(pointer: *mut c_void, align: usize, size: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        if is_replaced() {
            return (link::in_force().free)(pointer);
        }
        release(pointer, Claim::sized(Kind::Malloc, size, align.checked_next_power_of_two().unwrap_or(1)))
    }
}

#[inline]
pub unsafe fn realloc(pointer: *mut c_void, size: usize) -> *mut c_void {
    if pointer.is_null() {
        return malloc(size);
    }
    // SAFETY: passed on to the caller.
    unsafe {
        if size == 0 {
            free(pointer);
            return null_mut();
        }
        global::reallocate(pointer.cast(), UNSIZED, Request::malloc(size)).cast()
    }
}

/// Like glibc's, it calls the program's own `realloc` if there is one.
#[inline]
pub unsafe fn reallocarray(pointer: *mut c_void, count: usize, size: usize) -> *mut c_void {
    let Some(size) = count.checked_mul(size) else {
        process::set_errno(ENOMEM);
        return null_mut();
    };
    // SAFETY: passed on to the caller.
    unsafe { (link::in_force().realloc)(pointer, size) }
}

/// An alignment that is no power of two is rounded up to one.
#[inline]
pub fn memalign(align: usize, size: usize) -> *mut c_void {
    let Some(align) = align.checked_next_power_of_two() else {
        process::set_errno(EINVAL);
        return null_mut();
    };
    global::allocate(Request::new(Kind::Malloc, size, align)).cast()
}

#[inline]
pub unsafe fn posix_memalign(result: *mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return EINVAL;
    }
    let block = memalign(align, size);
    if block.is_null() {
        return ENOMEM;
    }
    // SAFETY: passed on to the caller.
    unsafe { result.write(block) };
    0
}

#[inline]
pub fn valloc(size: usize) -> *mut c_void {
    memalign(process::page_size(), size)
}

#[inline]
pub fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.checked_next_multiple_of(process::page_size()).unwrap_or(usize::MAX))
}

#[inline]
pub unsafe fn malloc_usable_size(pointer: *mut c_void) -> usize {
    // SAFETY: passed on to the caller.
    let elsewhere = || unsafe { if_disabled(Function::UsableSize, pointer as usize, 0) };
    crate::api::inspect::usable_size(pointer).or_else(elsewhere).unwrap_or(0)
}

#[inline]
pub fn malloc_trim(padding: usize) -> c_int {
    // SAFETY: any argument is sound.
    unsafe { if_disabled(Function::Trim, padding, 0) }.unwrap_or_else(|| crate::api::inspect::trim().into())
}

/// glibc's `popen` allocates under a lock that `fork` takes after the heap's, so the two must take turns.
#[cfg(target_env = "gnu")]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
    let popen = crate::sys::os::stdio::next_popen();
    // SAFETY: passed on to the caller.
    global::apart_from_forks(|| unsafe { popen(command, mode) })
}

/// The constructor of whatever exports these functions.
pub unsafe extern "C" fn on_load(_: c_int, _: *const *const c_char, variables: *const *const c_char) {
    // SAFETY: the loader is the caller.
    unsafe { environment::remember(variables) };
    global::serve_libc();
}

/// Defines C's allocation symbols in the crate that uses it.
#[doc(hidden)]
#[macro_export]
macro_rules! export_malloc {
    () => {
        const _: () = {
            use ::core::ffi::{c_char, c_int, c_void};
            use $crate::raw::malloc::Info;

            #[used]
            #[unsafe(link_section = ".init_array.00000")]
            static ON_LOAD: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) =
                $crate::raw::malloc::on_load;

            $crate::export_malloc! {
                malloc = malloc(size: usize) -> *mut c_void;
                calloc = calloc(count: usize, size: usize) -> *mut c_void;
                realloc = realloc(pointer: *mut c_void, size: usize) -> *mut c_void;
                reallocarray = reallocarray(pointer: *mut c_void, count: usize, size: usize) -> *mut c_void;
                free = free(pointer: *mut c_void) -> ();
                free_sized = free_sized(pointer: *mut c_void, size: usize) -> ();
                free_aligned_sized = free_aligned_sized(pointer: *mut c_void, align: usize, size: usize) -> ();
                posix_memalign = posix_memalign(result: *mut *mut c_void, align: usize, size: usize) -> c_int;
                aligned_alloc = memalign(align: usize, size: usize) -> *mut c_void;
                memalign = memalign(align: usize, size: usize) -> *mut c_void;
                valloc = valloc(size: usize) -> *mut c_void;
                pvalloc = pvalloc(size: usize) -> *mut c_void;
                malloc_usable_size = malloc_usable_size(pointer: *mut c_void) -> usize;
                malloc_trim = malloc_trim(padding: usize) -> c_int;
                mallopt = mallopt(parameter: c_int, value: c_int) -> c_int;
                mallinfo = mallinfo() -> Info<c_int>;
                mallinfo2 = mallinfo2() -> Info<usize>;
                malloc_info = malloc_info(options: c_int, file: *mut c_void) -> c_int;
                malloc_stats = malloc_stats() -> ();
                cfree = free(pointer: *mut c_void) -> ();
            }
            #[cfg(target_env = "gnu")]
            $crate::export_malloc! {
                __libc_malloc = malloc(size: usize) -> *mut c_void;
                __libc_calloc = calloc(count: usize, size: usize) -> *mut c_void;
                __libc_realloc = realloc(pointer: *mut c_void, size: usize) -> *mut c_void;
                __libc_free = free(pointer: *mut c_void) -> ();
                __libc_memalign = memalign(align: usize, size: usize) -> *mut c_void;
                __libc_valloc = valloc(size: usize) -> *mut c_void;
                __libc_pvalloc = pvalloc(size: usize) -> *mut c_void;
                __libc_mallopt = mallopt(parameter: c_int, value: c_int) -> c_int;
                __libc_mallinfo = mallinfo() -> Info<c_int>;
            }
        };
    };
    ($($symbol:ident = $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some of the functions are safe")]
        unsafe extern "C" fn $symbol($($argument: $type),*) -> $result {
            // SAFETY: passed on to the C caller.
            unsafe { $crate::raw::malloc::$function($($argument),*) }
        }
    )+};
}
