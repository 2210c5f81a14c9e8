//! Counts by slot size, in a table that needs no allocation.

use core::fmt;

/// No heap has more sizes of slot.
const MOST_CLASSES: usize = 256;

/// The live blocks in slots of one size, from [`Stats::classes`](super::Stats::classes).
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// for class in ravelin::stats().classes() {
///     let padding = class.live_blocks * class.slot_size - class.live_bytes;
///     println!("slots of {} bytes: {padding} bytes of padding", class.slot_size);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ClassStats {
    /// The size of a slot: a block, its canary, and room for its random offset.
    pub slot_size: usize,
    /// The number of live blocks.
    pub live_blocks: usize,
    /// The sum of their requested sizes.
    pub live_bytes: usize,
}

/// Sorted by slot size. Classes that differ only in alignment or bucket share a row.
#[derive(Clone)]
pub(crate) struct Classes {
    rows: [ClassStats; MOST_CLASSES],
    len: usize,
}

impl Default for Classes {
    fn default() -> Self {
        Self { rows: [ClassStats::default(); MOST_CLASSES], len: 0 }
    }
}

impl Classes {
    pub(super) fn as_slice(&self) -> &[ClassStats] {
        &self.rows[..self.len]
    }

    /// Call at most once for each class.
    pub(crate) fn add(&mut self, class: ClassStats) {
        if class.live_blocks == 0 {
            return;
        }
        match self.as_slice().binary_search_by_key(&class.slot_size, |row| row.slot_size) {
            Ok(index) => {
                self.rows[index].live_blocks += class.live_blocks;
                self.rows[index].live_bytes += class.live_bytes;
            }
            Err(index) => {
                self.rows.copy_within(index..self.len, index + 1);
                self.rows[index] = class;
                self.len += 1;
            }
        }
    }
}

impl fmt::Debug for Classes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(out)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Classes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(serializer)
    }
}
