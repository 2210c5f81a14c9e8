//! libc's own routines, which do the work once a call has passed.
//!
//! `dlsym` may allocate and takes a lock, so only a constructor calls it. Until then, simple loops serve.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use libc::wchar_t;

type Memmove = unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8;
type Memset = unsafe extern "C" fn(*mut u8, c_int, usize) -> *mut u8;

static MEMMOVE: AtomicPtr<c_void> = AtomicPtr::new(early_memmove as Memmove as *mut c_void);
static MEMSET: AtomicPtr<c_void> = AtomicPtr::new(early_memset as Memset as *mut c_void);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = find_libc;

extern "C" fn find_libc() {
    for (routine, name) in [(&MEMMOVE, c"memmove"), (&MEMSET, c"memset")] {
        // SAFETY: the name is a C string.
        let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        if !found.is_null() {
            routine.store(found, Relaxed);
        }
    }
}

// The accesses are volatile, or the compiler would turn these loops into calls of the checked functions.
unsafe extern "C" fn early_memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    for step in 0..len {
        let index = if to.addr() <= from.addr() { step } else { len - 1 - step };
        // SAFETY: the caller gives two arrays of `len`.
        unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
    }
    to
}

unsafe extern "C" fn early_memset(to: *mut u8, value: c_int, len: usize) -> *mut u8 {
    for index in 0..len {
        // SAFETY: the caller gives an array of `len`.
        unsafe { to.add(index).write_volatile(value as u8) };
    }
    to
}

/// Returns `to`. The arrays may overlap, as they could in the `memcpy` of old glibc.
#[inline(always)]
pub(crate) unsafe fn copy<C>(to: *mut C, from: *const C, count: usize) -> *mut C {
    let (target, source, len) = (to.cast::<u8>(), from.cast::<u8>(), count.wrapping_mul(size_of::<C>()));
    // SAFETY: the pointer is always a `memmove`, and the caller gives two arrays of `len` bytes.
    unsafe {
        // For a few bytes, the way to libc's routine and through its choice of a method costs more than the copy.
        if len < 4 {
            if len != 0 {
                let middle = source.add(len / 2).read();
                copy_ends::<u8>(target, source, len);
                target.add(len / 2).write(middle);
            }
        } else if len <= 8 {
            copy_ends::<u32>(target, source, len);
        } else if len <= 16 {
            copy_ends::<u64>(target, source, len);
        } else {
            let memmove = core::mem::transmute::<*mut c_void, Memmove>(MEMMOVE.load(Relaxed));
            return memmove(target, source, len).cast();
        }
    }
    to
}

/// Copies the first and the last `T` of `len` bytes, and reads both before it writes either.
#[inline(always)]
unsafe fn copy_ends<T>(to: *mut u8, from: *const u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: the caller gives two arrays of `len` bytes, which hold a `T` at least.
    unsafe {
        let ends = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(ends.0);
        to.add(last).cast::<T>().write_unaligned(ends.1);
    }
}

/// A character of C's narrow or wide strings.
pub(crate) trait Char: Copy {
    const NUL: Self;

    /// `strnlen`.
    unsafe fn length(text: *const Self, most: usize) -> usize;

    /// `memset`.
    unsafe fn fill(to: *mut Self, value: Self, count: usize) -> *mut Self;
}

impl Char for u8 {
    const NUL: Self = 0;

    #[inline(always)]
    unsafe fn length(text: *const Self, most: usize) -> usize {
        // SAFETY: passed on to the caller.
        unsafe { libc::strnlen(text.cast(), most) }
    }

    #[inline(always)]
    unsafe fn fill(to: *mut Self, value: Self, count: usize) -> *mut Self {
        // SAFETY: the pointer is always a `memset`, and the caller gives an array of `count`.
        unsafe { core::mem::transmute::<*mut c_void, Memset>(MEMSET.load(Relaxed))(to, value.into(), count) }
    }
}

impl Char for wchar_t {
    const NUL: Self = 0;

    #[inline(always)]
    unsafe fn length(text: *const Self, most: usize) -> usize {
        unsafe extern "C" {
            fn wcsnlen(text: *const wchar_t, most: usize) -> usize;
        }
        // SAFETY: passed on to the caller. Before 2.34, glibc let the limit wrap when it made it bytes.
        unsafe { wcsnlen(text, most.min(isize::MAX as usize / size_of::<Self>())) }
    }

    #[inline(always)]
    unsafe fn fill(to: *mut Self, value: Self, count: usize) -> *mut Self {
        for index in 0..count {
            // SAFETY: the caller gives an array of `count`.
            unsafe { to.add(index).write_unaligned(value) };
        }
        to
    }
}

/// Ends the process as libc's own `_chk` functions would.
#[cold]
pub(crate) fn fail_fortified() -> ! {
    ravelin::raw::write_stderr(b"*** buffer overflow detected ***: terminated\n");
    ravelin::raw::abort()
}
