//! Judges a read or a write before it happens, for `libravelin_checked.so`.
//!
//! A check takes no lock and reads metadata only, so it is safe in a signal handler.

use crate::block::Lookup;
use crate::report::{Access, Direction, Violation};
use crate::sys::arch::frame::Frame;
use crate::sys::os::module;
use crate::{global, unwind};

/// The frame of the function that the program called.
pub struct Entrance(Frame);

impl Entrance {
    /// It must be inlined into that function.
    #[inline(always)]
    pub fn here() -> Self {
        Self(Frame::here())
    }
}

/// Passes most correct calls that touch `len` bytes at each pointer. The others need [`check_access`].
#[inline(always)]
pub fn is_plainly_allowed<const N: usize>(pointers: [*const u8; N], len: usize) -> bool {
    let Some(bounds) = global::started().and_then(|heap| heap.bounds()) else { return false };
    for pointer in pointers {
        if !bounds.admit(pointer.addr(), len) {
            return false;
        }
    }
    true
}

/// Reports a call that is about to touch `len` bytes at `pointer`, unless it may. If the options say to go
/// on, so does the call: a survey must not change what the program computes.
#[inline(never)]
pub fn check_access(
    direction: Direction,
    pointer: *const u8,
    len: usize,
    operation: &str,
    entrance: &Entrance,
) {
    if crate::api::inspect::object_size(pointer).is_some_and(|room| len > room) {
        refuse(direction, pointer.addr(), len, operation, &entrance.0);
    }
}

#[cold]
#[inline(never)]
fn refuse(direction: Direction, start: usize, len: usize, operation: &str, call: &Frame) {
    if is_from_the_allocator(*call) {
        return;
    }
    // A copy that starts before a block may well start in another slot.
    let there = match (global::look_up(start), global::look_up(start.wrapping_add(len - 1))) {
        (Lookup::Live(block), _) if start <= block.end() => Lookup::Live(block),
        (Lookup::Freed(block), _) if (block.start..block.end()).contains(&start) => Lookup::Freed(block),
        (_, Lookup::Live(block)) if block.start > start => Lookup::Live(block),
        (first, _) => first,
    };
    global::raise(&Violation::Refused(Access { direction, start, len, there }), operation);
}

/// The compiler turns the allocator's own copies into calls of the checked functions too.
fn is_from_the_allocator(call: Frame) -> bool {
    let mut is_own = false;
    unwind::walk(call, |caller| {
        is_own = module::containing(call.pc).is_some_and(|own| own.range().contains(&caller));
        false
    });
    is_own
}
