//! The same attack on the real heap. It commits heap bugs, so each game has a process of its own.

use std::alloc::GlobalAlloc;

use ravelin::Ravelin;

use crate::model::Attack;
use crate::survey::layout;

pub const HIT: u8 = 10;
pub const CAUGHT: u8 = 11;
pub const DRAW: u8 = 12;

const MARK: u32 = 0x4141_4141;

fn allocate(size: usize) -> *mut u8 {
    // SAFETY: the size is not zero.
    unsafe { Ravelin.alloc_zeroed(layout(size)) }
}

fn free(block: *mut u8, size: usize) {
    // SAFETY: each block is freed once, as it was made.
    unsafe { Ravelin.dealloc(block, layout(size)) }
}

fn field(block: *mut u8) -> *mut u32 {
    block.wrapping_add(Attack::FIELD_OFFSET).cast()
}

/// A pointer whose slot has just served its delay and become a candidate.
fn dangling(size: usize, delay: usize) -> *mut u8 {
    let blocks: Vec<_> = (0..=delay).map(|_| allocate(size)).collect();
    blocks.iter().for_each(|&block| free(block, size));
    allocate(size);
    blocks[0]
}

/// Returns an exit code. The options must say to go on after a report.
pub fn play(attack: Attack, delay: usize) -> u8 {
    let is_caught = || ravelin::stats().violations > 0;
    let mut stale = dangling(attack.size, delay);
    for _ in 0..attack.rounds {
        let victims: Vec<_> = (0..attack.spray).map(|_| allocate(attack.size)).collect();
        // SAFETY: none. The slot stays mapped, and nothing else in this process uses Ravelin.
        unsafe { field(stale).write_volatile(MARK) };
        // SAFETY: the victims are live, and were zeroed.
        let is_hit = victims.iter().any(|&victim| unsafe { field(victim).read_volatile() } == MARK);
        if is_hit && !is_caught() {
            return HIT;
        }
        victims.into_iter().for_each(|victim| free(victim, attack.size));
        if is_caught() {
            return CAUGHT;
        }
        if attack.fresh {
            stale = dangling(attack.size, delay);
        }
    }
    DRAW
}
