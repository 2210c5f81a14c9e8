//! What one call may read and write. A check returns after its report only if the program goes on.
//!
//! All of this is inlined, since the checks must know who called the exported function.

use ravelin::raw::{Direction, check_access};

use crate::unchecked::{self, Char};

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    /// The characters that the compiler knows the target to hold.
    pub(crate) capacity: usize,
}

impl Call {
    #[inline(always)]
    fn check<C>(self, direction: Direction, at: *const C, count: usize) {
        check_access(direction, at.cast(), count.saturating_mul(size_of::<C>()), self.name);
    }

    #[inline(always)]
    pub(crate) fn check_read<C>(self, from: *const C, count: usize) {
        self.check(Direction::Read, from, count);
    }

    #[inline(always)]
    pub(crate) fn check_write<C>(self, to: *mut C, count: usize) {
        self.check(Direction::Write, to, count);
        if count > self.capacity {
            unchecked::fail_fortified();
        }
    }

    /// The length of a string, or `most`. The search leaves the string's block only after a report.
    #[inline(always)]
    pub(crate) unsafe fn measure<C: Char>(self, text: *const C, most: usize) -> usize {
        let room = ravelin::object_size(text).map_or(usize::MAX, |bytes| bytes / size_of::<C>());
        // SAFETY: the caller gives a string, or an array of `most`.
        let length = |most| unsafe { C::length(text, most) };
        let len = length(most.min(room));
        if len < room || room == most {
            return len;
        }
        self.check_read(text, room + 1);
        length(most)
    }
}
