//! Each kind of copy, for bytes and wide characters alike. Nothing is written until all is checked.

use ravelin::raw::Entrance;

use crate::call::Call;
use crate::unchecked::{self, Char};

impl Call {
    /// `memcpy` and `memmove`.
    #[inline(always)]
    pub(crate) unsafe fn copy<C>(self, to: *mut C, from: *const C, count: usize) -> *mut C {
        // SAFETY: the caller gives two arrays of `count`.
        unsafe {
            if self.is_plain::<C, 2>([to.cast(), from.cast()], count) {
                unchecked::copy(to, from, count)
            } else {
                Self::copy_slowly(to, from, count, &(self, Entrance::here()))
            }
        }
    }

    /// This makes the copy too, so that the usual way keeps nothing across a call.
    #[cold]
    #[inline(never)]
    unsafe fn copy_slowly<C>(
        to: *mut C,
        from: *const C,
        count: usize,
        (call, entrance): &(Self, Entrance),
    ) -> *mut C {
        call.check_closely(to, Some(from), count, entrance);
        // SAFETY: as in `copy`.
        unsafe { unchecked::copy(to, from, count) }
    }

    /// `mempcpy`.
    #[inline(always)]
    pub(crate) unsafe fn copy_to_end<C>(self, to: *mut C, from: *const C, count: usize) -> *mut C {
        // SAFETY: as in `copy`.
        unsafe { self.copy(to, from, count) }.wrapping_add(count)
    }

    /// `memset`.
    #[inline(always)]
    pub(crate) unsafe fn fill<C: Char>(self, to: *mut C, value: C, count: usize) -> *mut C {
        // SAFETY: the caller gives an array of `count`.
        unsafe {
            if self.is_plain::<C, 1>([to.cast()], count) {
                C::fill(to, value, count)
            } else {
                Self::fill_slowly(to, value, count, &(self, Entrance::here()))
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn fill_slowly<C: Char>(
        to: *mut C,
        value: C,
        count: usize,
        (call, entrance): &(Self, Entrance),
    ) -> *mut C {
        call.check_closely(to, None, count, entrance);
        // SAFETY: as in `fill`.
        unsafe { C::fill(to, value, count) }
    }

    /// `stpcpy`.
    #[inline(always)]
    pub(crate) unsafe fn copy_string<C: Char>(self, to: *mut C, from: *const C) -> *mut C {
        // SAFETY: the caller gives a string, and room for it.
        unsafe {
            let len = self.measure(from, usize::MAX);
            self.check_write(to, len + 1);
            terminated(to, from, len)
        }
    }

    /// `stpncpy`.
    #[inline(always)]
    pub(crate) unsafe fn copy_padded<C: Char>(self, to: *mut C, from: *const C, count: usize) -> *mut C {
        self.check_write(to, count);
        // SAFETY: the caller gives a string or an array of `count`, and room for `count`.
        unsafe {
            let len = self.measure(from, count);
            C::fill(unchecked::copy(to, from, len).add(len), C::NUL, count - len)
        }
    }

    /// `strncat`.
    #[inline(always)]
    pub(crate) unsafe fn append<C: Char>(self, to: *mut C, from: *const C, most: usize) -> *mut C {
        // SAFETY: the caller gives a string with room behind it, and a string or an array of `most`.
        unsafe {
            let (old, added) = (self.measure(to, usize::MAX), self.measure(from, most));
            self.check_write(to, old + added + 1);
            terminated(to.add(old), from, added);
        }
        to
    }
}

/// Copies `len` characters, and returns the address of the terminator that it adds.
#[inline(always)]
unsafe fn terminated<C: Char>(to: *mut C, from: *const C, len: usize) -> *mut C {
    // SAFETY: the caller gives `len` characters, and room for one more.
    unsafe {
        let end = unchecked::copy(to, from, len).add(len);
        end.write_unaligned(C::NUL);
        end
    }
}
