//! `ravelin_pool_*`. A `ravelin_pool *` is a handle, and each function asks what `ravelin.h` says.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;

use ravelin::raw::{Cleanup, PoolHandle, Request};

type Pool = Option<PoolHandle>;
type Function = Option<unsafe extern "C" fn(*mut c_void)>;

fn fail<T>(errno: c_int, result: T) -> T {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() = errno };
    result
}

unsafe fn allocate(pool: Pool, request: Request) -> *mut c_void {
    let Some(pool) = pool else { return fail(libc::EINVAL, null_mut()) };
    // SAFETY: passed on to the C caller.
    let block = unsafe { pool.allocate(request) };
    if block.is_null() { fail(libc::ENOMEM, null_mut()) } else { block.cast() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_create(parent: Pool) -> Pool {
    // SAFETY: passed on to the C caller.
    let pool = parent.map_or_else(PoolHandle::create, |parent| unsafe { parent.create_child() });
    pool.or_else(|| fail(libc::ENOMEM, None))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_alloc(pool: Pool, size: usize) -> *mut c_void {
    // SAFETY: passed on to the C caller.
    unsafe { allocate(pool, Request::malloc(size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_calloc(pool: Pool, count: usize, size: usize) -> *mut c_void {
    // SAFETY: passed on to the C caller.
    unsafe { allocate(pool, Request::malloc(count.saturating_mul(size)).zeroed()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_strdup(pool: Pool, text: *const c_char) -> *mut c_char {
    if text.is_null() {
        return fail(libc::EINVAL, null_mut());
    }
    // SAFETY: the caller gives a C string, and the copy has its size.
    unsafe {
        let size = CStr::from_ptr(text).count_bytes() + 1;
        let copy = allocate(pool, Request::malloc(size)).cast::<c_char>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(text, size);
        }
        copy
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_add_cleanup(
    pool: Pool,
    function: Function,
    argument: *mut c_void,
) -> c_int {
    let Some((pool, function)) = pool.zip(function) else { return libc::EINVAL };
    // SAFETY: passed on to the C caller.
    unsafe { pool.add_cleanup(Cleanup(function, argument)) }.map_or(libc::ENOMEM, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_remove_cleanup(
    pool: Pool,
    function: Function,
    argument: *mut c_void,
) -> c_int {
    let Some((pool, function)) = pool.zip(function) else { return libc::EINVAL };
    // SAFETY: passed on to the C caller.
    unsafe { pool.remove_cleanup(Cleanup(function, argument)) }.map_or(libc::ENOENT, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_clear(pool: Pool) {
    if let Some(pool) = pool {
        // SAFETY: passed on to the C caller.
        unsafe { pool.clear() };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_pool_destroy(pool: Pool) {
    if let Some(pool) = pool {
        // SAFETY: passed on to the C caller.
        unsafe { pool.destroy() };
    }
}
