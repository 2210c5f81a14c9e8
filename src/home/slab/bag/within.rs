//! Whether some bytes lie within a slot's block, in as few instructions as a `memcpy` can afford.

use super::sub_bag::{LEAD, SubBag};
use super::word::WordCell;
use crate::config::Class;
use crate::space::Entry;

/// Whether `len` bytes at `address` belong to one live block. Reads the slot's word and nothing else.
///
/// # Safety
/// `entry` is what the map has for `address`, and has this class, which is narrow if `NARROW` says so.
#[inline(always)]
pub(crate) unsafe fn is_within_block<const NARROW: bool>(
    class: &Class,
    entry: Entry,
    address: usize,
    len: usize,
) -> bool {
    debug_assert!(entry.class() == class.id && class.narrow == NARROW);
    let Some(in_slots) = entry.offset_in_range(address).checked_sub(LEAD) else { return false };
    let index = class.slot_size.slots_in(in_slots);
    // SAFETY: a sub-bag has a word for each slot, and one more for the addresses after the last.
    let word = unsafe { WordCell::at(SubBag::word_address(entry.metadata(), index, NARROW), NARROW) }.load();
    // An address before the block wraps to more than any slot holds.
    let in_block = (in_slots - index * class.slot()).wrapping_sub(word.offset()) as u32;
    word.state().kind().is_some()
        && u64::from(in_block).checked_add(len as u64).is_some_and(|end| end <= word.size() as u64)
}
