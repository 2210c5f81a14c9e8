//! `libravelin_checked.so`: the allocator, and copies that stay within their heap blocks.
//!
//! # Safety
//! Each unsafe function asks of its caller what the C function of its name asks.
#![no_std]

extern crate ravelin_capi;

mod call;
mod copies;
mod unchecked;

use core::ffi::c_int;

use call::Call;
use libc::wchar_t;

/// Exports a function, and the form that `_FORTIFY_SOURCE` calls with the target's capacity.
macro_rules! export {
    ($($name:ident, $fortified:ident($to:ident: $char:ty $(, $argument:ident: $type:ty)*)
        => |$call:ident| $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($to: *mut $char $(, $argument: $type)*) -> *mut $char {
            let $call = Call { name: concat!(stringify!($name), "()"), capacity: usize::MAX };
            // SAFETY: passed on to the C caller.
            unsafe { $body }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fortified($to: *mut $char $(, $argument: $type)*, capacity: usize) -> *mut $char {
            let $call = Call { name: concat!(stringify!($name), "()"), capacity };
            // SAFETY: passed on to the C caller.
            unsafe { $body }
        }
    )+};
}

export! {
    memcpy, __memcpy_chk(to: u8, from: *const u8, count: usize) => |call| call.copy(to, from, count);
    memmove, __memmove_chk(to: u8, from: *const u8, count: usize) => |call| call.copy(to, from, count);
    mempcpy, __mempcpy_chk(to: u8, from: *const u8, count: usize) => |call| call.copy_to_end(to, from, count);
    memset, __memset_chk(to: u8, value: c_int, count: usize) => |call| call.fill(to, value as u8, count);
    strcpy, __strcpy_chk(to: u8, from: *const u8) => |call| { call.copy_string(to, from); to };
    stpcpy, __stpcpy_chk(to: u8, from: *const u8) => |call| call.copy_string(to, from);
    strncpy, __strncpy_chk(to: u8, from: *const u8, count: usize)
        => |call| { call.copy_padded(to, from, count); to };
    stpncpy, __stpncpy_chk(to: u8, from: *const u8, count: usize) => |call| call.copy_padded(to, from, count);
    strcat, __strcat_chk(to: u8, from: *const u8) => |call| call.append(to, from, usize::MAX);
    strncat, __strncat_chk(to: u8, from: *const u8, most: usize) => |call| call.append(to, from, most);

    wmemcpy, __wmemcpy_chk(to: wchar_t, from: *const wchar_t, count: usize) => |call| call.copy(to, from, count);
    wmemmove, __wmemmove_chk(to: wchar_t, from: *const wchar_t, count: usize) => |call| call.copy(to, from, count);
    wmempcpy, __wmempcpy_chk(to: wchar_t, from: *const wchar_t, count: usize)
        => |call| call.copy_to_end(to, from, count);
    wmemset, __wmemset_chk(to: wchar_t, value: wchar_t, count: usize) => |call| call.fill(to, value, count);
    wcscpy, __wcscpy_chk(to: wchar_t, from: *const wchar_t) => |call| { call.copy_string(to, from); to };
    wcpcpy, __wcpcpy_chk(to: wchar_t, from: *const wchar_t) => |call| call.copy_string(to, from);
    wcsncpy, __wcsncpy_chk(to: wchar_t, from: *const wchar_t, count: usize)
        => |call| { call.copy_padded(to, from, count); to };
    wcpncpy, __wcpncpy_chk(to: wchar_t, from: *const wchar_t, count: usize)
        => |call| call.copy_padded(to, from, count);
    wcscat, __wcscat_chk(to: wchar_t, from: *const wchar_t) => |call| call.append(to, from, usize::MAX);
    wcsncat, __wcsncat_chk(to: wchar_t, from: *const wchar_t, most: usize) => |call| call.append(to, from, most);
}
