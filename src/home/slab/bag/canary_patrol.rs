//! Visits the canaries of live blocks, a few in each turn, so that an overflow shows without a `free`.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Bags;
use super::slot::{Slot, SlotOps};
use super::sub_bag::SubBag;
use crate::report::Violation;

/// One turn checks this many canaries, each of which may miss the CPU's caches.
const CANARIES: usize = 4;
/// One turn passes at most this many slots, with a block or without.
const SLOTS: usize = 64;

/// The next slot to visit. Threads that race for it only repeat or skip a few slots on that lap.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct CanaryPatrol {
    sub_bag: AtomicPtr<SubBag>,
    index: AtomicUsize,
}

impl CanaryPatrol {
    /// Takes one turn. A damaged block stays its owner's, so it is found again on the next lap.
    pub(crate) fn advance(&self, bags: &Bags) -> Result<(), Violation> {
        let settings = &bags.space.config.settings;
        if !settings.canary || settings.neighbours == 0 {
            return Ok(());
        }
        // SAFETY: the pointer is null, or a header that lives for good.
        let (current, index) = (unsafe { self.sub_bag.load(Acquire).as_ref() }, self.index.load(Relaxed));
        let Some(sub_bag) = current.filter(|sub_bag| index < sub_bag.slots) else {
            let next = sub_bag_after(current, bags).map_or(ptr::null(), ptr::from_ref);
            self.index.store(0, Relaxed);
            self.sub_bag.store(next.cast_mut(), Release);
            return Ok(());
        };
        // The lock keeps the sub-bag mapped. One without addresses has only blank slots.
        let Some(_state) = bags.bag(sub_bag.class).state.try_lock() else { return Ok(()) };
        let (ops, mut indices) = (bags.ops(sub_bag.class), index..sub_bag.slots.min(index + SLOTS));
        let slots = indices.by_ref().map(|index| sub_bag.slot(index));
        let mut live = slots.filter(|&slot| ops.cell(slot).load().state().kind().is_some()).take(CANARIES);
        let damage = live.find_map(|slot| damage_at_canary(ops, slot));
        self.index.store(indices.start, Relaxed);
        damage.map_or(Ok(()), Err)
    }
}

/// Goes through each class from its newest sub-bag to its oldest, and then starts over.
fn sub_bag_after(current: Option<&SubBag>, bags: &Bags) -> Option<&'static SubBag> {
    if let Some(older) = current.and_then(|sub_bag| sub_bag.older) {
        return Some(older);
    }
    let done = current.map_or(0, |sub_bag| sub_bag.class.id.index());
    let mut later = bags.space.config.classes.all().iter().filter(|class| class.id.index() > done);
    later.find_map(|class| bags.bag(class).sub_bags().next())
}

/// Reads only the canary of a sound block, since its padding may be pages that were never touched.
fn damage_at_canary(ops: SlotOps, slot: Slot) -> Option<Violation> {
    let word = ops.cell(slot).load();
    word.state().kind()?;
    // A program may protect a block that starts a page, and the kernel rounds that up over the canary.
    (!slot.block(word).start.is_multiple_of(ops.config.page)).then_some(())?;
    ops.canary(slot, word).first_change_in(ops.bytes(slot).from(word.offset() + word.size()))?;
    // The owner may have freed or resized the block meanwhile, even so often that its word is the same again.
    ops.settled_damage(slot).and_then(|_| ops.settled_damage(slot))
}
