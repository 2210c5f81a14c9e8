//! What one call may read and write. A check returns after its report only if the program goes on.
//!
//! All of this is inlined, since the checks must know who called the exported function.

use ravelin::raw::{Direction, Entrance, check_access, is_plainly_allowed};

use crate::unchecked::{self, Char};

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    /// The characters that the compiler knows the target to hold.
    pub(crate) capacity: usize,
}

#[inline(always)]
fn bytes<C>(count: usize) -> usize {
    count.saturating_mul(size_of::<C>())
}

impl Call {
    #[inline(always)]
    fn check<C>(self, direction: Direction, at: *const C, count: usize) {
        if !is_plainly_allowed([at.cast()], bytes::<C>(count)) {
            check_access(direction, at.cast(), bytes::<C>(count), self.name, &Entrance::here());
        }
    }

    /// Whether the call may touch `count` characters at each pointer, without a closer look.
    #[inline(always)]
    pub(crate) fn is_plain<C, const N: usize>(self, pointers: [*const u8; N], count: usize) -> bool {
        count <= self.capacity && is_plainly_allowed(pointers, bytes::<C>(count))
    }

    /// The closer look at a target, and at a source if there is one. It need not be inlined.
    #[inline(always)]
    pub(crate) fn check_closely<C>(
        self,
        to: *mut C,
        from: Option<*const C>,
        count: usize,
        entrance: &Entrance,
    ) {
        check_access(Direction::Write, to.cast(), bytes::<C>(count), self.name, entrance);
        self.check_capacity(count);
        if let Some(from) = from {
            check_access(Direction::Read, from.cast(), bytes::<C>(count), self.name, entrance);
        }
    }

    #[inline(always)]
    pub(crate) fn check_read<C>(self, from: *const C, count: usize) {
        self.check(Direction::Read, from, count);
    }

    #[inline(always)]
    pub(crate) fn check_write<C>(self, to: *mut C, count: usize) {
        self.check(Direction::Write, to, count);
        self.check_capacity(count);
    }

    #[inline(always)]
    fn check_capacity(self, count: usize) {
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
