//! `libravelin_apr.so`: the allocator, and a protected block for each object in an APR pool.
//!
//! APR still keeps the tree of pools and runs the cleanups. A pool's first allocation gives it a *shadow*,
//! one of Ravelin's pools, which holds its objects. A cleanup tells when the shadow has done its work:
//! interposing `apr_pool_destroy` would not, since APR destroys children by a direct call.
//!
//! Each function asks of its caller what APR asks.
#![no_std]

extern crate ravelin_capi;

mod ending;
mod format;
mod libapr;
mod shadows;

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use libapr::Pool;
use ravelin::raw::{PoolHandle, Request};
use shadows::Entry;

#[unsafe(no_mangle)]
unsafe extern "C" fn apr_palloc(pool: *mut Pool, size: usize) -> *mut c_void {
    // SAFETY: passed on to the C caller.
    unsafe {
        match shadows::entry(pool).and_then(|entry| entry.shadow_of(pool)) {
            Some(shadow) => allocate(pool, shadow, size),
            None => allocate_first(pool, size),
        }
    }
}

unsafe fn allocate(pool: *mut Pool, shadow: PoolHandle, size: usize) -> *mut c_void {
    // SAFETY: one thread at a time uses an APR pool, and so its shadow.
    let block = unsafe { shadow.allocate(Request::malloc(size)) };
    // SAFETY: passed on to the caller.
    if block.is_null() { unsafe { out_of_memory(pool) } } else { block.cast() }
}

#[cold]
unsafe fn allocate_first(pool: *mut Pool, size: usize) -> *mut c_void {
    // SAFETY: passed on to the caller.
    unsafe {
        let Some(entry) = shadows::entry(pool) else { return out_of_memory(pool) };
        if !entry.claim(pool) {
            // The record of the cleanup below. It fits the pool's first node, so this cannot fail.
            return libapr::apr_palloc()(pool, size);
        }
        let Some(shadow) = PoolHandle::create() else {
            entry.vacate();
            return out_of_memory(pool);
        };
        // Registered first, so it runs last.
        libapr::apr_pool_cleanup_register()(pool, core::ptr::from_ref(entry).cast(), pool_ends, exec_follows);
        entry.fill(shadow);
        allocate(pool, shadow, size)
    }
}

unsafe extern "C" fn pool_ends(entry: *const c_void) -> c_int {
    // SAFETY: the argument was registered as an entry.
    if let Some(shadow) = unsafe { &*entry.cast::<Entry>() }.vacate() {
        ending::defer(shadow);
    }
    0
}

/// APR forgets its cleanups here, but the arguments of the `exec` are still in pools. So the objects stay.
unsafe extern "C" fn exec_follows(entry: *const c_void) -> c_int {
    // SAFETY: the argument was registered as an entry.
    unsafe { &*entry.cast::<Entry>() }.vacate();
    0
}

#[cold]
unsafe fn out_of_memory(pool: *mut Pool) -> *mut c_void {
    // SAFETY: the pool is live, and the program named the function for this purpose.
    unsafe { libapr::apr_pool_abort_get()(pool).map(|abort| abort(libc::ENOMEM)) };
    null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn apr_pool_clear(pool: *mut Pool) {
    // SAFETY: passed on to the C caller.
    ending::around(|| unsafe { libapr::apr_pool_clear()(pool) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn apr_pool_destroy(pool: *mut Pool) {
    // SAFETY: passed on to the C caller.
    ending::around(|| unsafe { libapr::apr_pool_destroy()(pool) });
}
