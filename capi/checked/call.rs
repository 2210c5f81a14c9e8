//! What one call may read and write. `None` means that it was refused, and that the program goes on.
//!
//! All of this is inlined, since the checks must know who called the exported function.

use ravelin::raw::{Direction, permits};

use crate::unchecked::{self, Char};

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    /// The characters that the compiler knows the target to hold.
    pub(crate) capacity: usize,
}

impl Call {
    #[inline(always)]
    fn may<C>(self, direction: Direction, at: *const C, count: usize) -> Option<()> {
        permits(direction, at.cast(), count.saturating_mul(size_of::<C>()), self.name).then_some(())
    }

    #[inline(always)]
    pub(crate) fn may_read<C>(self, from: *const C, count: usize) -> Option<()> {
        self.may(Direction::Read, from, count)
    }

    #[inline(always)]
    pub(crate) fn may_write<C>(self, to: *mut C, count: usize) -> Option<()> {
        self.may(Direction::Write, to, count)?;
        if count > self.capacity {
            unchecked::fail_fortified();
        }
        Some(())
    }

    /// The length of a string, or `most`. The search never leaves the string's block.
    #[inline(always)]
    pub(crate) unsafe fn measure<C: Char>(self, text: *const C, most: usize) -> Option<usize> {
        let room = ravelin::object_size(text).map_or(usize::MAX, |bytes| bytes / size_of::<C>());
        // SAFETY: the caller gives a string, or an array of `most`.
        let len = unsafe { C::length(text, most.min(room)) };
        if len == room && room < most {
            self.may_read(text, room + 1)?;
        }
        Some(len)
    }
}
