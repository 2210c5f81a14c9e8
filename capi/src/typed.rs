//! Allocations that come with their context: Clang's `__alloc_token_*`, which the pass calls too, and
//! `ravelin_typed_*`. Under any profile but `typed` they are plain allocations.

use core::ffi::c_int;
use core::ptr::null_mut;

use ravelin::raw::{self, Claim, Context, Kind, Request, malloc};

use crate::cxx::{self, ALIGNED, ARRAY, NOTHROW, STAND_IN};

#[inline(always)]
fn plain(size: usize, context: Context) -> *mut u8 {
    raw::allocate_in(Request::malloc(size), context)
}

#[inline(always)]
fn zeroed(count: usize, size: usize, context: Context) -> *mut u8 {
    raw::allocate_in(Request::malloc(count.saturating_mul(size)).zeroed(), context)
}

#[inline(always)]
fn aligned(align: usize, size: usize, context: Context) -> *mut u8 {
    match align.checked_next_power_of_two() {
        Some(align) => raw::allocate_in(Request::new(Kind::Malloc, size, align), context),
        // It fails, and says why.
        None => malloc::memalign(align, size).cast(),
    }
}

/// # Safety
/// As for `realloc`.
#[inline(always)]
unsafe fn resized(block: *mut u8, size: usize, context: Context) -> *mut u8 {
    if block.is_null() {
        plain(size, context)
    } else {
        // SAFETY: passed on to the caller.
        unsafe { resized_live(block, size, context) }
    }
}

/// Apart, so that a `realloc` of null saves no registers.
#[inline(never)]
unsafe fn resized_live(block: *mut u8, size: usize, context: Context) -> *mut u8 {
    let (claim, allocate) = (Claim::unsized_of(Kind::Malloc), |request| raw::allocate_in(request, context));
    // SAFETY: passed on to the caller.
    unsafe {
        if size == 0 {
            malloc::free(block.cast());
            return null_mut();
        }
        raw::reallocate_with(block, claim, Request::malloc(size), allocate)
    }
}

#[inline(always)]
unsafe fn resized_array(block: *mut u8, count: usize, size: usize, context: Context) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { resized(block, count.saturating_mul(size), context) }
}

#[inline(always)]
unsafe fn resized_or_freed(block: *mut u8, size: usize, context: Context) -> *mut u8 {
    // SAFETY: passed on to the caller. With a size of zero the block is freed already.
    unsafe {
        let moved = resized(block, size, context);
        if moved.is_null() && size != 0 {
            malloc::free(block.cast());
        }
        moved
    }
}

#[inline(always)]
unsafe fn aligned_into(result: *mut *mut u8, align: usize, size: usize, context: Context) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = aligned(align, size, context);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: passed on to the caller.
    unsafe { result.write(block) };
    0
}

fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

#[inline(always)]
fn page_aligned(size: usize, context: Context) -> *mut u8 {
    aligned(page_size(), size, context)
}

#[inline(always)]
fn whole_pages(size: usize, context: Context) -> *mut u8 {
    page_aligned(size.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX), context)
}

/// Each symbol takes its function's arguments, and then a token for `$source` to make a context of.
macro_rules! export {
    ($source:ident: $($symbol:ident = $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some of the functions are safe")]
        unsafe extern "C" fn $symbol($($argument: $type,)* token: u64) -> $result {
            // SAFETY: passed on to the C caller.
            unsafe { $function($($argument,)* Context::$source(token)) }
        }
    )+};
}

export! { of_token:
    ravelin_typed_malloc = plain(size: usize) -> *mut u8;
    ravelin_typed_calloc = zeroed(count: usize, size: usize) -> *mut u8;
    ravelin_typed_realloc = resized(block: *mut u8, size: usize) -> *mut u8;
    ravelin_typed_aligned_alloc = aligned(align: usize, size: usize) -> *mut u8;
}

export! { of_compiler:
    __alloc_token_malloc = plain(size: usize) -> *mut u8;
    __alloc_token_calloc = zeroed(count: usize, size: usize) -> *mut u8;
    __alloc_token_realloc = resized(block: *mut u8, size: usize) -> *mut u8;
    __alloc_token_reallocf = resized_or_freed(block: *mut u8, size: usize) -> *mut u8;
    __alloc_token_reallocarray = resized_array(block: *mut u8, count: usize, size: usize) -> *mut u8;
    __alloc_token_aligned_alloc = aligned(align: usize, size: usize) -> *mut u8;
    __alloc_token_memalign = aligned(align: usize, size: usize) -> *mut u8;
    __alloc_token_posix_memalign = aligned_into(result: *mut *mut u8, align: usize, size: usize) -> c_int;
    __alloc_token_valloc = page_aligned(size: usize) -> *mut u8;
    __alloc_token_pvalloc = whole_pages(size: usize) -> *mut u8;
}

/// Where the token is: after the size, and after the alignment and the `nothrow` tag if there are any.
const fn token_index(form: usize) -> usize {
    1 + (form & ALIGNED != 0) as usize + (form & NOTHROW != 0) as usize
}

extern "C" fn attempt<const FORM: usize>(size: usize, second: usize, third: usize, fourth: usize) -> *mut u8 {
    let context = Context::of_compiler([size, second, third, fourth][token_index(FORM)] as u64);
    cxx::request(FORM, size, second).map_or(null_mut(), |request| raw::allocate_in(request, context))
}

macro_rules! export_news {
    ($($symbol:literal: $form:expr;)+) => {
        $(cxx::operator_new!($symbol, $form | STAND_IN, token_index($form) + 1, attempt::<{ $form }>);)+
    };
}

cxx::export_matching!("__alloc_token__Zn[wa]m*");

export_news! {
    "__alloc_token__Znwm": cxx::PLAIN;
    "__alloc_token__Znam": ARRAY;
    "__alloc_token__ZnwmSt11align_val_t": ALIGNED;
    "__alloc_token__ZnamSt11align_val_t": ARRAY | ALIGNED;
    "__alloc_token__ZnwmRKSt9nothrow_t": NOTHROW;
    "__alloc_token__ZnamRKSt9nothrow_t": ARRAY | NOTHROW;
    "__alloc_token__ZnwmSt11align_val_tRKSt9nothrow_t": ALIGNED | NOTHROW;
    "__alloc_token__ZnamSt11align_val_tRKSt9nothrow_t": ARRAY | ALIGNED | NOTHROW;
}
