//! One slot's metadata, and the paint that shows a stray write.
//!
//! ```text
//! live:   | paint | block | paint |
//! freed:  | paint                 |
//! ```

use core::cell::Cell;

use super::Chunk;
use crate::block::{Block, Kind, Lookup};
use crate::home::header::Header;
use crate::report::Violation;
use crate::sys::region::Region;

/// The least paint on each side of a block.
pub(in super::super) const FENCE: usize = 32;

/// All zero bytes are a slot that was never used. The header can be read at any time, and the cells
/// belong to whoever holds the home's lock.
pub(in super::super) struct Slot {
    pub(in super::super) header: Header,
    paint: Cell<u8>,
    /// Its damage has been reported. It is not judged again, and never reused.
    retired: Cell<bool>,
    /// In a guarded chunk: its room has access.
    pub(in super::super) is_open: Cell<bool>,
    /// Its room has been opened once. The kernel keeps a mapping for it from then on.
    pub(in super::super) has_mappings: Cell<bool>,
    /// The period in which it was last allocated or freed.
    pub(in super::super) period: Cell<u64>,
    pub(in super::super) chunk: Cell<Option<&'static Chunk>>,
    pub(in super::super) before: Cell<Option<&'static Slot>>,
    pub(in super::super) after: Cell<Option<&'static Slot>>,
}

// SAFETY: see the rule for the cells above.
unsafe impl Sync for Slot {}

impl Slot {
    #[inline(always)]
    pub(in super::super) fn is_blank(&self) -> bool {
        matches!(self.header.look_up(), Lookup::Unused)
    }

    #[inline(always)]
    pub(in super::super) fn is_freed(&self) -> bool {
        matches!(self.header.look_up(), Lookup::Freed(_))
    }

    #[inline(always)]
    pub(in super::super) fn is_retired(&self) -> bool {
        self.retired.get()
    }

    /// Puts a block in the slot, which leaves at least a fence on each side unless it is guarded.
    #[inline(always)]
    pub(in super::super) fn occupy(&self, block: Block, kind: Kind, paint: u8) {
        debug_assert!(self.header.kind().is_none() && !self.is_retired());
        self.header.set_block(block);
        self.paint.set(paint);
        self.header.mark_live(kind);
        let (front, back) = self.fences(self.bytes());
        debug_assert!(
            front.len().min(back.len()) >= FENCE || self.chunk.get().is_some_and(Chunk::is_guarded)
        );
        apply(front, paint);
        apply(back, paint);
    }

    /// Paints over a block that is being freed.
    #[inline(always)]
    pub(in super::super) fn paint_over(&self, bytes: Region) {
        // A fence's worth more keeps the shortest block long enough.
        let block = self.header.block();
        apply(bytes.from(block.start - bytes.start()).before(block.size + FENCE), self.paint.get());
    }

    #[inline(always)]
    fn fences(&self, bytes: Region) -> (Region, Region) {
        let block = self.header.block();
        debug_assert!(bytes.start() <= block.start && block.end() <= bytes.start() + bytes.len());
        (bytes.before(block.start - bytes.start()), bytes.from(block.end() - bytes.start()))
    }

    /// Checks up to `reach` bytes on each side of a live block.
    #[inline(always)]
    pub(in super::super) fn check_fences(&self, bytes: Region, reach: usize) -> Result<(), Violation> {
        let (front, back) = self.fences(bytes);
        let (front, back) = (front.from(front.len().saturating_sub(reach)), back.before(reach));
        let paint = self.paint.get();
        if self.is_retired() || is_painted(front, paint) & is_painted(back, paint) {
            return Ok(());
        }
        self.retire_if(first_change(back, paint).or_else(|| first_change(front, paint)))
            .map_or(Ok(()), |at| Err(Violation::of_damage_near(self.header.block(), at)))
    }

    /// Checks all of a freed slot.
    #[inline(always)]
    pub(in super::super) fn check_freed(&self, bytes: Region) -> Result<(), Violation> {
        if self.is_retired() || is_painted(bytes, self.paint.get()) {
            return Ok(());
        }
        self.retire_if(first_change(bytes, self.paint.get()))
            .map_or(Ok(()), |at| Err(Violation::WriteAfterFree { block: self.header.block(), at }))
    }

    /// Lets a damaged slot be used again.
    pub(in super::super) fn reinstate(&self) {
        self.retired.set(false);
    }

    fn retire_if(&self, damage: Option<usize>) -> Option<usize> {
        self.retired.set(damage.is_some());
        damage
    }
}

type Stroke = [u64; FENCE / 8];

/// The strokes that cover a region, unless it is shorter than a fence. The last overlaps the one before.
#[inline(always)]
fn strokes(bytes: Region) -> impl Iterator<Item = *mut Stroke> {
    let last = bytes.len().wrapping_sub(FENCE);
    let count = if bytes.len() < FENCE { 0 } else { bytes.len().div_ceil(FENCE) };
    (0..count).map(move |index| (bytes.start() + last.min(index * FENCE)) as *mut Stroke)
}

/// The bytes of a region that is too short for a stroke, as lie between a block and its guard.
#[inline(always)]
fn dots(bytes: Region) -> impl Iterator<Item = *mut u8> {
    (0..if bytes.len() < FENCE { bytes.len() } else { 0 })
        .map(move |index| (bytes.start() + index) as *mut u8)
}

#[inline(always)]
fn apply(bytes: Region, paint: u8) {
    // Keeps the loop from becoming a call of `memset`, which may be one that checks bounds.
    let word = core::hint::black_box(u64::from_ne_bytes([paint; 8]));
    for stroke in strokes(bytes) {
        // SAFETY: the stroke lies in the region.
        unsafe { stroke.write_unaligned([word; 4]) };
    }
    for dot in dots(bytes) {
        // SAFETY: the byte lies in the region.
        unsafe { dot.write_volatile(paint) };
    }
}

#[inline(always)]
fn is_painted(bytes: Region, paint: u8) -> bool {
    let (word, mut changes) = (u64::from_ne_bytes([paint; 8]), [0; 2]);
    for stroke in strokes(bytes) {
        // SAFETY: the stroke lies in the region.
        let [a, b, c, d] = unsafe { stroke.read_unaligned() };
        changes = [changes[0] | (a ^ word) | (c ^ word), changes[1] | (b ^ word) | (d ^ word)];
    }
    for dot in dots(bytes) {
        // SAFETY: the byte lies in the region.
        changes[0] |= u64::from(unsafe { dot.read_volatile() } ^ paint);
    }
    changes[0] | changes[1] == 0
}

#[cold]
fn first_change(bytes: Region, paint: u8) -> Option<usize> {
    bytes.first_unlike(core::iter::repeat(paint))
}
