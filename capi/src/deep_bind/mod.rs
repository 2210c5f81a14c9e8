//! Makes a library that is opened with `RTLD_DEEPBIND` share the process's heap.
//!
//! Such a library looks in its own dependencies first, and there finds libc's `malloc`. So before the first
//! one is loaded, libc's symbol table is changed to give this library's functions for those names.
//!
//! Only the shared libraries export `dlopen` and `dlmopen`, under names that `link.rs` adds: a static
//! program has no next `dlopen` to go on to.

mod image;
mod protection;

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use image::Image;

use crate::cxx::arch::{address_of, jump_to_result};
use crate::cxx::{export_matching, operator};

/// The functions of libc that this library replaces. Most also have a name that starts with `__libc_`.
const FAMILY: &str = "malloc calloc realloc free cfree free_sized free_aligned_sized posix_memalign aligned_alloc \
    memalign valloc pvalloc malloc_usable_size malloc_trim mallopt mallinfo mallinfo2 malloc_info malloc_stats";

const REFUSED: &[u8] = b"ravelin: warning: a library that is opened with RTLD_DEEPBIND keeps glibc's malloc
  libc's symbol table cannot be changed, so no block may pass between that library and the program\n";

// The loader takes `RUNPATH` and `$ORIGIN` from the return address, so these jump to it and do not call it.
operator!("ravelin_dlopen", jump_to_result!(), chooser = sym before_dlopen);
operator!("ravelin_dlmopen", jump_to_result!(), chooser = sym before_dlmopen);
export_matching!("d[l]*open");

extern "C" fn before_dlopen(_: *const c_char, mode: c_int) -> usize {
    if mode & libc::RTLD_DEEPBIND != 0 {
        share_heap();
    }
    next_symbol(c"dlopen").unwrap_or(open_nothing as *const () as usize)
}

/// Any other namespace has a libc and a heap of its own, as it has without Ravelin.
extern "C" fn before_dlmopen(namespace: libc::Lmid_t, _: *const c_char, mode: c_int) -> usize {
    if mode & libc::RTLD_DEEPBIND != 0 && namespace == libc::LM_ID_BASE {
        share_heap();
    }
    next_symbol(c"dlmopen").unwrap_or(open_nothing as *const () as usize)
}

/// Serves a program on a glibc before 2.34 that has not linked libdl.
extern "C" fn open_nothing() -> usize {
    0
}

fn next_symbol(name: &CStr) -> Option<usize> {
    // SAFETY: this handle is always open.
    unsafe { symbol(libc::RTLD_NEXT, name) }
}

/// `dlsym`, which a static program must not be made to link.
///
/// # Safety
/// The handle is open.
unsafe fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    type Dlsym = Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> usize>;
    // SAFETY: the address is zero or that of `dlsym`, and the caller answers for the handle.
    let address =
        unsafe { transmute::<usize, Dlsym>(address_of!(".weak dlsym", "dlsym"))?(handle, name.as_ptr()) };
    (address != 0).then_some(address)
}

#[cold]
fn share_heap() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if IS_DONE.load(Acquire) {
        return;
    }
    // The library may bind to its C++ runtime's operators, or bring its own.
    ravelin::raw::expect_foreign_operators();
    if redirect().is_none() {
        ravelin::raw::write_stderr(REFUSED);
    }
    IS_DONE.store(true, Release);
}

fn redirect() -> Option<()> {
    let in_libc = next_symbol(c"gnu_get_libc_version")?;
    // SAFETY: neither libc nor this library is ever unloaded.
    let (libc, own) = unsafe { (Image::around(in_libc)?, Image::around(redirect as *const () as usize)?) };
    // This library may itself be part of a plug-in, in a process that runs on glibc's heap. The function
    // asked for is one whose address no program takes, which would make it seem to be the program's.
    // SAFETY: the program's handle is never closed.
    if libc.contains(unsafe { symbol(global_scope()?, c"__libc_pvalloc") }?) {
        return Some(());
    }
    let replacement = |name: &[u8]| {
        let plain = name.strip_prefix(b"__libc_").unwrap_or(name);
        FAMILY.split(' ').find(|member| member.as_bytes() == plain).and_then(|_| own.symbols.address_of(name))
    };
    // SAFETY: each replacement does the job of the function of its name, and is never unloaded.
    one_at_a_time(|| unsafe { libc.redirect(replacement) })
}

fn global_scope() -> Option<*mut c_void> {
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    let dlopen = next_symbol(c"dlopen")?;
    // SAFETY: this is `dlopen`. With no file name it loads nothing, and its handle needs no closing.
    let handle = unsafe { transmute::<usize, Dlopen>(dlopen)(core::ptr::null(), libc::RTLD_LAZY) };
    (!handle.is_null()).then_some(handle)
}

/// `work` must not call the loader, since a thread that waits here may hold the loader's lock.
fn one_at_a_time<R>(work: impl FnOnce() -> R) -> R {
    struct Mutex(UnsafeCell<libc::pthread_mutex_t>);
    // SAFETY: only libc's functions for mutexes touch it.
    unsafe impl Sync for Mutex {}
    static MUTEX: Mutex = Mutex(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));

    // SAFETY: the mutex is initialised, and never moves.
    unsafe { libc::pthread_mutex_lock(MUTEX.0.get()) };
    let result = work();
    // SAFETY: this thread holds it.
    unsafe { libc::pthread_mutex_unlock(MUTEX.0.get()) };
    result
}
