//! The patrol of a list of free slots, for whoever holds them: a magazine, or a mode's queue.

use super::slot::{Slot, SlotOps};
use crate::sys::arch::Cpu;

/// The most that one step of an allocation's patrol reads of a slot.
pub(crate) const STRIPE: usize = 256;

/// Where a patrol stands. Each lap reads the next part of every slot. All zero bytes are the start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Patrol {
    next: u16,
    lap: u16,
}

impl Patrol {
    /// The next slot, and the offset of the `span` bytes of it that this lap reads.
    #[inline(always)]
    fn advance(&mut self, slots: &[Slot], slot_len: usize, span: usize) -> Option<(Slot, usize)> {
        if usize::from(self.next) >= slots.len() {
            self.next = 0;
            self.lap = if usize::from(self.lap + 1) * span < slot_len { self.lap + 1 } else { 0 };
        }
        let slot = *slots.get(usize::from(self.next))?;
        self.next += 1;
        Some((slot, usize::from(self.lap) * span))
    }

    /// An allocation's share: a stripe of as many slots as the option `neighbours` says.
    #[inline(always)]
    pub(crate) fn step<C: Cpu>(&mut self, ops: SlotOps<C>, slots: &[Slot]) -> bool {
        let steps = ops.neighbours();
        for _ in 0..steps {
            let Some((slot, from)) = self.advance(slots, ops.class.slot(), STRIPE) else { break };
            if !ops.part_is_clean(slot, from, STRIPE) {
                return false;
            }
            if let Some(&soon) = slots.get(usize::from(self.next) + steps - 1) {
                ops.prefetch_stripe(soon, from);
            }
        }
        true
    }

    /// The same in the least code: the indices of the pairs to check now and next, in a list of `len` slots.
    #[inline(always)]
    pub(crate) fn step_by_pair(&mut self, len: usize) -> (usize, usize) {
        let now = usize::from(self.next).min(len.saturating_sub(1));
        self.next = if now + 2 < len { now + 2 } else { 0 } as u16;
        (now, self.next.into())
    }

    /// A turn's share: `span` bytes of the next `count` slots that have held a block. Returns one that may be damaged.
    pub(crate) fn tend(&mut self, ops: SlotOps, slots: &[Slot], count: usize, span: usize) -> Option<Slot> {
        let lap = (0..slots.len()).map_while(|_| self.advance(slots, ops.class.slot(), span));
        let count = if ops.neighbours() == 0 { 0 } else { count };
        let mut used = lap.filter(|&(slot, _)| ops.is_vacated(slot)).take(count);
        used.find(|&(slot, from)| !ops.part_is_clean(slot, from, span)).map(|(slot, _)| slot)
    }
}
