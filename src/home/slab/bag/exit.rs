//! The one exit for freed slots.
//!
//! A free gives a [`Vacated`], a block needs a [`FreeSlot`], and only [`reopen`] turns one into the other. Neither
//! can be copied, so no slot is queued or used twice. To audit when memory is reused, read each `impl Wait`.

use super::Slot;

/// A slot whose block has been freed, and that no new block may have yet.
#[must_use]
#[repr(transparent)]
pub(crate) struct Vacated(Slot);

/// A slot that a new block may have.
#[must_use]
#[repr(transparent)]
pub(crate) struct FreeSlot(Slot);

impl Vacated {
    /// # Safety
    /// The slot has no block, and no other `Vacated`, `FreeSlot` or bag has it.
    #[inline(always)]
    pub(crate) unsafe fn assume(slot: Slot) -> Self {
        Self(slot)
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        self.0
    }
}

impl FreeSlot {
    /// # Safety
    /// The slot has just been removed from its bag.
    #[inline(always)]
    pub(super) unsafe fn out_of_bag(slot: Slot) -> Self {
        Self(slot)
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        self.0
    }
}

/// A rule for how long freed slots wait.
pub(crate) trait Wait {
    /// Takes a slot in, and gives out one whose wait is over, if there is one.
    fn exchange(self, slot: Vacated) -> Option<Vacated>;
}

/// Lets a freed slot start its wait, and returns a slot that has finished it.
#[inline(always)]
pub(crate) fn reopen(slot: Vacated, wait: impl Wait) -> Option<FreeSlot> {
    let served = wait.exchange(slot)?;
    Some(FreeSlot(served.0))
}

/// One wait, and then another.
impl<A: Wait, B: Wait> Wait for (A, B) {
    #[inline(always)]
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        self.1.exchange(self.0.exchange(slot)?)
    }
}

/// No further wait, as the second of two.
impl Wait for () {
    #[inline(always)]
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        Some(slot)
    }
}

/// No wait at all. Only for when the system refuses memory, so that a wait would lose the slot or fail a request.
pub(crate) struct OutOfMemory;

impl Wait for OutOfMemory {
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        Some(slot)
    }
}
