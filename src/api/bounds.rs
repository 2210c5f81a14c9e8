//! Judges a read or a write before it happens, for `libravelin_checked.so`.
//!
//! A check takes no lock and reads metadata only, so it is safe in a signal handler.

use crate::block::Lookup;
use crate::report::{Access, Direction, Violation};
use crate::sys::arch::frame::Frame;
use crate::sys::os::module;
use crate::{global, unwind};

/// Whether `len` bytes at `pointer` may be touched. If not, this reports it first.
///
/// It must be inlined into the function that the program called.
#[inline(always)]
pub fn permits(direction: Direction, pointer: *const u8, len: usize, operation: &str) -> bool {
    crate::api::inspect::object_size(pointer).is_none_or(|room| len <= room)
        || appeal(direction, pointer.addr(), len, operation, &Frame::here())
}

#[cold]
#[inline(never)]
fn appeal(direction: Direction, start: usize, len: usize, operation: &str, call: &Frame) -> bool {
    if is_from_the_allocator(*call) {
        return true;
    }
    // A copy that starts before a block may well start in another slot.
    let there = match (global::look_up(start), global::look_up(start.wrapping_add(len - 1))) {
        (Lookup::Live(block), _) if start <= block.end() => Lookup::Live(block),
        (Lookup::Freed(block), _) if (block.start..block.end()).contains(&start) => Lookup::Freed(block),
        (_, Lookup::Live(block)) if block.start > start => Lookup::Live(block),
        (first, _) => first,
    };
    global::raise(&Violation::Refused(Access { direction, start, len, there }), operation);
    false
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
