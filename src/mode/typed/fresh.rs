//! Slots that were never used, each chosen at random from as many candidates as a magazine has.

use core::mem::MaybeUninit;

use crate::block::Request;
use crate::config::{Class, ClassId};
use crate::home::slab::bag::{Bags, FreeSlot, PrivateLane, Slot};
use crate::report::{Failure, Violation};
use crate::secret::Random;
use crate::sys::lock::{Fork, Mutex};

/// What becomes of a slot once its block is freed. It is the label of the slot's lane.
#[derive(Clone, Copy)]
pub(super) enum Reuse {
    /// It goes to the bag, to be watched and purged, and never leaves it.
    Never,
    /// It stays with the small bin that drew it.
    ByItsBin,
}

impl Reuse {
    pub(super) fn labelled(label: usize) -> Option<Self> {
        [Self::Never, Self::ByItsBin].get(label).copied()
    }
}

/// All zero bytes are a set that was never used.
struct Candidates {
    lane: Option<&'static PrivateLane>,
    /// Room for the class's number of candidates, of which the first `count` are valid.
    candidates: *mut FreeSlot,
    count: usize,
}

// SAFETY: the array belongs to this set alone.
unsafe impl Send for Candidates {}

impl Candidates {
    fn lane(&mut self, bags: &Bags, class: &Class, reuse: Reuse) -> Option<&'static PrivateLane> {
        if self.lane.is_none() {
            let bytes = size_of::<PrivateLane>() + usize::from(class.candidates + 1) * size_of::<Slot>();
            let place = bags.space.metadata_bytes(bytes)?;
            self.candidates = (place + size_of::<PrivateLane>()).next_multiple_of(align_of::<Slot>()) as _;
            // SAFETY: the bytes are fresh, aligned and never freed, and zeroes are an empty lane.
            self.lane =
                Some(unsafe { bags.open_lane(class, &mut *(place as *mut PrivateLane), reuse as usize) });
        }
        self.lane
    }

    fn draw(
        &mut self,
        bags: &Bags,
        class: &'static Class,
        reuse: Reuse,
        random: &mut Random,
    ) -> Option<FreeSlot> {
        let lane = self.lane(bags, class, reuse)?;
        // SAFETY: `lane` made room for this many.
        let room: &mut [MaybeUninit<FreeSlot>] =
            unsafe { core::slice::from_raw_parts_mut(self.candidates.cast(), class.candidates.into()) };
        while let Some(place) = room.get_mut(self.count) {
            place.write(bags.take_unused(class, lane)?);
            self.count += 1;
        }
        // Holding on to the newest slot keeps its sub-bag from being unmapped under the lane's cursor.
        let newest = MaybeUninit::new(bags.take_unused(class, lane)?);
        let chosen = core::mem::replace(room.get_mut(random.below(self.count))?, newest);
        // SAFETY: all the places are filled.
        Some(unsafe { chosen.assume_init() })
    }
}

pub(super) struct FreshSlots(&'static [Mutex<[Candidates; 2]>; ClassId::COUNT]);

impl FreshSlots {
    pub(super) fn new(bags: &Bags) -> Option<Self> {
        // SAFETY: zero bytes are unlocked sets that were never used.
        Some(Self(unsafe { bags.space.zeroed() }?))
    }

    /// Puts a block in a new slot, and charges for the slot.
    ///
    /// # Safety
    /// The class was chosen for the request.
    pub(super) unsafe fn allocate(
        &self,
        bags: &Bags,
        class: &'static Class,
        reuse: Reuse,
        request: Request,
        random: &mut Random,
    ) -> Result<(Slot, usize), Failure> {
        let ledger = &bags.space.ledger;
        ledger.charge(class.slot())?;
        let slot = self.0[class.id.index()].lock()[reuse as usize].draw(bags, class, reuse, random);
        let placed = slot.ok_or(Failure::OutOfMemory).and_then(|slot| {
            // SAFETY: the slot has just left the candidates of this class.
            Ok((slot.slot(), unsafe { occupy(bags, class, slot, request, random) }?))
        });
        match placed {
            Ok(_) => ledger.note_peak(),
            Err(_) => ledger.refund(class.slot()),
        }
        placed
    }

    pub(super) fn hold_locks(&self, bags: &Bags, fork: Fork) {
        for class in bags.space.config.classes.all() {
            fork.hold(&self.0[class.id.index()]);
        }
    }
}

/// Puts a block in a free slot, or retires the slot if it is damaged.
///
/// # Safety
/// As for `SlotOps::occupy`.
pub(super) unsafe fn occupy(
    bags: &Bags,
    class: &'static Class,
    slot: FreeSlot,
    request: Request,
    random: &mut Random,
) -> Result<usize, Violation> {
    let ops = bags.ops(class);
    if !ops.is_fit_for_reuse(slot.slot(), request) {
        ops.check_or_retire(slot.slot())?;
    }
    // SAFETY: passed on to the caller.
    Ok(unsafe { ops.occupy(slot, request, random.roll().0) })
}
