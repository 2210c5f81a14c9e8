//! The odds of a repeated write after free, on paper.

use crate::survey::{STEP, Survey};

/// Each round allocates `spray` victims, writes one field through a dangling pointer, and frees them.
#[derive(Clone, Copy)]
pub struct Attack {
    pub size: usize,
    pub spray: usize,
    pub rounds: usize,
    /// Each round gets a new dangling pointer.
    pub fresh: bool,
}

impl Attack {
    pub const FIELD_OFFSET: usize = 8;
    pub const FIELD_LEN: usize = 4;
}

#[derive(Clone, Copy, Default)]
pub struct Odds {
    pub hit: f64,
    pub caught: f64,
}

/// Section 4.3 of Ruizhe Wang's "Efficient Memory Allocator for Restricting Use-After-Free Exploitations".
///
/// A write is seen only if it meets an 8-byte canary, and each round is independent of those before.
pub fn s2malloc(heap: &Survey, neighbours: usize, attack: Attack) -> Odds {
    let slots = heap.candidates as f64;
    let hits = (attack.spray as f64 / (slots * heap.offsets as f64)).min(1.0);
    let damages = meets_canary(heap.slot_size as f64);
    let checked = (neighbours + 1).min(heap.candidates);

    let (mut odds, mut going) = (Odds { hit: hits, caught: 0.0 }, 1.0 - hits);
    for round in 1..=attack.rounds {
        let notices = if attack.fresh {
            let intact = slots * (1.0 - damages / slots).powf(round as f64);
            let next_is_intact = |seen: usize| (intact - seen as f64).max(0.0) / (slots - seen as f64);
            // Equation 4.7 counts its last factor twice.
            1.0 - (0..checked).chain([checked - 1]).map(next_is_intact).product::<f64>()
        } else {
            checked as f64 / slots * damages
        };
        odds.caught += going * notices;
        odds.hit += going * hits;
        going *= (1.0 - notices) * (1.0 - hits);
    }
    odds
}

/// Equation 4.2: the chance that a field and a canary, both placed at random in a slot, overlap.
pub fn meets_canary(slot: f64) -> f64 {
    let (field, canary) = (Attack::FIELD_LEN as f64, 8.0_f64);
    let overlaps =
        slot * (field + canary - 1.0) - (field - 1.0).powi(2) - (canary - 1.0).powi(2) - canary * field + 1.0;
    overlaps / ((slot - field + 1.0) * (slot - canary + 1.0))
}

/// The same game against Ravelin's checks, for an attacker who waits out the delay exactly.
///
/// Any write to a free slot stays visible, and the slot is checked before it is used again. So a
/// pointer that has once missed into free memory can never hit.
pub fn ravelin(heap: &Survey, neighbours: usize, attack: Attack) -> Odds {
    const STRIPE: usize = 256;
    let draw = 1.0 / heap.candidates as f64;
    let is_taken = 1.0 - (1.0 - draw).powf(attack.spray as f64);
    let hits = is_taken / heap.offsets as f64;
    let is_absorbed = is_taken * misses_inside_victim(heap, attack);

    let stripes = (heap.candidates + heap.delay + 1) * heap.slot_size.div_ceil(STRIPE);
    let allocations = attack.spray + if attack.fresh { heap.delay + 2 } else { 0 };
    let escapes =
        ((1.0 - draw) * (1.0 - neighbours as f64 / stripes as f64).max(0.0)).powf(allocations as f64);

    // The chance that the game is still on, by the number of damaged slots.
    let (mut odds, mut going) = (Odds::default(), vec![1.0]);
    for _ in 0..attack.rounds {
        let mut next = vec![0.0; going.len() + 1];
        for (damaged, before) in going.into_iter().enumerate() {
            let unnoticed = before * escapes.powf(damaged as f64);
            odds.caught += before - unnoticed;
            if damaged > 0 && !attack.fresh {
                next[damaged] += unnoticed;
                continue;
            }
            odds.hit += unnoticed * hits;
            // The rest lands in a victim's canary or padding.
            odds.caught += unnoticed * (is_taken - hits - is_absorbed);
            next[damaged] += unnoticed * is_absorbed;
            next[damaged + 1] += unnoticed * (1.0 - is_taken);
        }
        going = next;
    }
    odds
}

/// The chance that the write lands in the victim that has the slot, but not on the field.
fn misses_inside_victim(heap: &Survey, attack: Attack) -> f64 {
    let lands_inside = |old: usize, new: usize| {
        let offset = (old * STEP + Attack::FIELD_OFFSET).checked_sub(new * STEP);
        old != new && offset.is_some_and(|offset| offset + Attack::FIELD_LEN <= attack.size)
    };
    let pairs = (0..heap.offsets).map(|old| (0..heap.offsets).filter(|&new| lands_inside(old, new)).count());
    pairs.sum::<usize>() as f64 / heap.offsets.pow(2) as f64
}
