//! Judges each load and store of a harness that was compiled to announce them.

use crate::block::Lookup;
use crate::global;
use crate::mode::fuzz::Fuzz;
use crate::report::{Access, Direction, Violation};

/// Reports an access of `len` bytes that is about to leave its block. Does nothing under another profile.
///
/// In Rust it must be inlined into a function that is not instrumented, or it would announce its own loads.
#[inline(always)]
pub fn check_traced(direction: Direction, start: usize, len: usize) {
    let Some(heap) = global::started() else { return };
    let entry = heap.space.map.entry(start);
    if let Some(there) = Fuzz::look_up_own(entry, start)
        && !matches!(there, Lookup::Live(block) if start >= block.start && start + len <= block.end())
        && let Some(fuzz) = heap.modes.fuzz
    {
        refuse(fuzz, Access { direction, start, len, there });
    }
}

uninstrumented! {
    #[cold]
    fn refuse(fuzz: &Fuzz, access: Access) {
        let Access { direction, start, len, there } = access;
        // Fast parsers read the whole aligned word around a block's last or first bytes, which cannot fault.
        let is_word = direction == Direction::Read && len >= size_of::<usize>() && start.is_multiple_of(len);
        let is_meant = is_word && matches!(there, Lookup::Live(block) if start < block.end() && start + len > block.start);
        if !is_meant && !fuzz.is_calling() {
            global::raise(&Violation::Refused(access), if direction == Direction::Read { "a load" } else { "a store" });
        }
    }
}
