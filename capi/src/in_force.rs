//! The allocation functions that the program's own calls reach: its own if it has any, and else Ravelin's.
//!
//! A plain call would be compiled into Ravelin's function, so each goes through the global offset table.
//!
//! # Safety
//! Each unsafe function asks of its caller what the C function of its name asks.

use core::ffi::c_int;
use core::mem::transmute;

use crate::cxx::arch::address_of;

macro_rules! in_force {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        pub(crate) unsafe fn $name($($argument: $type),*) -> $result {
            let address = address_of!(stringify!($name));
            // SAFETY: the symbol is a function of this type, and the caller answers for the arguments.
            unsafe { transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)($($argument),*) }
        }
    )+};
}

in_force! {
    malloc(size: usize) -> *mut u8;
    calloc(count: usize, size: usize) -> *mut u8;
    realloc(block: *mut u8, size: usize) -> *mut u8;
    aligned_alloc(align: usize, size: usize) -> *mut u8;
    posix_memalign(result: *mut *mut u8, align: usize, size: usize) -> c_int;
    free(block: *mut u8) -> ();
    malloc_usable_size(block: *mut u8) -> usize;
}
