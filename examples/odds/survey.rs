//! Measures, from addresses alone, how the heap places blocks of one size.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::{BTreeSet, HashMap};

use ravelin::Ravelin;

/// C's alignment, and so the step between offsets.
pub const STEP: usize = 16;
const CANARY: usize = 8;

/// Where one block lay. The offset is in steps.
#[derive(Clone, Copy)]
pub struct Place {
    pub slot: usize,
    pub offset: usize,
}

pub struct Survey {
    pub slot_size: usize,
    pub offsets: usize,
    pub candidates: usize,
    /// The frees that a freed slot waits for.
    pub delay: usize,
}

pub fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, STEP).expect("a small size")
}

/// Allocates and frees `count` blocks of at least `STEP` bytes in turn.
pub fn trace(size: usize, count: usize) -> Vec<Place> {
    let visit = |_| {
        // SAFETY: the size is not zero, and the block is freed as it was made.
        unsafe {
            let block = Ravelin.alloc(layout(size));
            Ravelin.dealloc(block, layout(size));
            block.addr()
        }
    };
    let addresses: Vec<_> = (0..count).map(visit).collect();
    // Blocks that overlap had the same slot.
    let (mut slots, mut slot, mut end) = (HashMap::new(), 0, 0);
    for address in addresses.iter().copied().collect::<BTreeSet<_>>() {
        if address >= end {
            slot = address;
        }
        end = address + size + CANARY;
        slots.insert(address, slot);
    }
    addresses
        .iter()
        .map(|address| Place { slot: slots[address], offset: (address - slots[address]) / STEP })
        .collect()
}

impl Survey {
    pub fn of(size: usize, trace: &[Place]) -> Self {
        let (mut last_use, mut shortest_wait) = (HashMap::new(), usize::MAX);
        for (now, place) in trace.iter().enumerate() {
            if let Some(then) = last_use.insert(place.slot, now) {
                shortest_wait = shortest_wait.min(now - then);
            }
        }
        let offsets = trace.iter().map(|place| place.offset + 1).max().unwrap_or(1);
        // After its delay, a slot spends one call as the spare that replaces the next candidate drawn.
        let delay = shortest_wait.saturating_sub(2);
        Self {
            slot_size: (size + CANARY).next_multiple_of(STEP) + (offsets - 1) * STEP,
            offsets,
            candidates: last_use.len().saturating_sub(delay + 1),
            delay,
        }
    }
}
