//! Where a class's slots lie and what they hold. `free_slot` and `live_slot` have the checks.
//!
//! A check only says yes or no, and a no changes nothing. `diagnose` then finds out why.
//!
//! ```text
//! live:   | zeroes | block | canary | zeroes |
//! freed:  | zeroes, in big slots with a canary somewhere in the old block |
//! ```

use super::sub_bag::{LEAD, SubBag};
use super::word::{State, Word, WordCell};
use crate::block::Block;
use crate::config::{Class, Config, SlotSize};
use crate::secret::Canary;
use crate::space::Entry;
use crate::sys::arch::{self, Cpu, Detected};
use crate::sys::region::Region;

/// A block from this size on may span pages that the program never touched.
pub(super) const SPARSE: usize = 16 << 10;

/// The addresses of a slot and of its word. Only a `SlotOps` of the slot's class may be given it.
///
/// It only says where the slot is. The right to use one is a `FreeSlot`, a `Vacated` or a `LiveSlot`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(16))]
pub(crate) struct Slot {
    pub(super) start: usize,
    pub(super) word: usize,
}

impl Slot {
    #[inline(always)]
    pub(crate) const fn start(self) -> usize {
        self.start
    }

    #[inline(always)]
    pub(crate) const fn block(self, word: Word) -> Block {
        Block { start: self.start + word.offset(), size: word.size() }
    }
}

impl SubBag {
    #[inline(always)]
    pub(super) fn slot(&self, index: usize) -> Slot {
        debug_assert!(index <= self.slots);
        Slot { start: self.first() + index * self.class.slot(), word: self.word(index) }
    }
}

/// The operations on the slots of one class.
#[derive(Clone, Copy)]
pub(crate) struct SlotOps<C = Detected> {
    pub(super) cpu: C,
    pub(super) config: &'static Config,
    pub(crate) class: &'static Class,
    /// A copy of the class's, which no store to a slot can make the compiler read again.
    pub(super) slot_size: SlotSize,
    /// Known to be plain. The fast path passes a constant, so the compiler drops every other case.
    plain: bool,
    narrow: bool,
}

impl SlotOps {
    pub(crate) fn of(config: &'static Config, class: &'static Class) -> Self {
        Self::new(config.cpu, config, class)
    }
}

impl<C: Cpu> SlotOps<C> {
    #[inline(always)]
    pub(crate) fn new(cpu: C, config: &'static Config, class: &'static Class) -> Self {
        Self { cpu, config, class, slot_size: class.slot_size, plain: false, narrow: class.narrow }
    }

    /// # Safety
    /// The class is plain, and `narrow` is true of it. The result places no over-aligned request.
    #[inline(always)]
    pub(crate) unsafe fn assume_plain(self, narrow: bool) -> Self {
        debug_assert!(self.class.plain && self.class.narrow == narrow);
        Self { plain: true, narrow, ..self }
    }

    /// The same ops, if the class is narrow. The compiler then drops the code for wide ones.
    #[inline(always)]
    pub(crate) fn if_narrow(self) -> Option<Self> {
        self.narrow.then_some(Self { narrow: true, ..self })
    }

    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.plain
    }

    #[inline(always)]
    pub(crate) fn is_narrow(self) -> bool {
        self.narrow
    }

    #[inline(always)]
    pub(super) fn has_canary(self) -> bool {
        self.plain || self.class.canary
    }

    #[inline(always)]
    pub(super) fn has_free_canary(self) -> bool {
        !self.plain && self.class.free_canary
    }

    #[inline(always)]
    pub(crate) fn wipes(self) -> bool {
        self.plain || self.class.wipe
    }

    #[inline(always)]
    pub(super) fn neighbours(self) -> usize {
        if self.plain { Class::PLAIN_NEIGHBOURS } else { self.class.neighbours.into() }
    }

    /// Whether a slot's last block is gone, whoever freed it is done with the slot, and it has its memory.
    #[inline(always)]
    pub(crate) fn is_vacated(self, slot: Slot) -> bool {
        self.cell(slot).load().state() == State::FREED
    }

    /// Whether a free slot of the caller's was found damaged.
    pub(crate) fn is_retired(self, slot: Slot) -> bool {
        self.cell(slot).load().state() == State::BUSY
    }

    /// Fetches a slot's word, and its bytes as far as the processor's own prefetcher would not.
    #[inline(always)]
    pub(crate) fn prefetch(self, slot: Slot) {
        const LINE: usize = 64;
        const HEAD: usize = 1024;
        arch::prefetch(slot.word);
        self.prefetch_at(slot, 0);
        let mut at = LINE;
        while !self.is_narrow() && at < self.slot_size.slot().min(HEAD) {
            arch::prefetch(slot.start + at);
            at += LINE;
        }
    }

    /// Fetches what a check of a slot reads from offset `from`.
    #[inline(always)]
    pub(crate) fn prefetch_stripe(self, slot: Slot, from: usize) {
        let (start, last) = (slot.start + from, slot.start + self.slot_size.slot() - 1);
        arch::prefetch(slot.word);
        for at in [0, 64, 128, 192, 256] {
            arch::prefetch(last.min(start + at));
        }
    }

    /// Fetches whatever lies `distance` bytes from a slot.
    #[inline(always)]
    pub(crate) fn prefetch_at(self, slot: Slot, distance: isize) {
        arch::prefetch(slot.start.wrapping_add_signed(distance));
        arch::prefetch(slot.start.wrapping_add_signed(distance) + self.slot_size.slot() - 1);
    }

    /// The slot around `address`. Past the last one lies one more, which is always blank.
    ///
    /// # Safety
    /// `entry` is what the map has for `address`, and has this class.
    #[inline(always)]
    pub(crate) unsafe fn locate(self, entry: Entry, address: usize) -> Option<Slot> {
        debug_assert!(entry.class() == self.class.id);
        let first = entry.range_start(address) + LEAD;
        let index = self.slot_size.slots_in(address.checked_sub(first)?);
        let word = SubBag::word_address(entry.metadata(), index, self.is_narrow());
        Some(Slot { start: first + index * self.slot_size.slot(), word })
    }

    #[inline(always)]
    pub(super) fn cell(self, slot: Slot) -> WordCell {
        debug_assert!(slot.word.is_multiple_of(Word::bytes(self.is_narrow())));
        // SAFETY: the slot is of this class, which decides the width.
        unsafe { WordCell::at(slot.word, self.is_narrow()) }
    }

    /// For a slot that is not blank, or that a bag gave out: others may reach past their sub-bag. A closed one has none.
    #[inline(always)]
    pub(super) fn bytes(self, slot: Slot) -> Region {
        let len = if !self.plain && self.class.is_closed() { 0 } else { self.slot_size.slot() };
        // SAFETY: a sub-bag stays mapped while any of its slots is out of the bag, or the bag is locked.
        unsafe { Region::new(slot.start, len) }
    }

    #[inline(always)]
    pub(super) fn canary(self, slot: Slot, word: Word) -> Canary {
        Canary::from_tag(self.config.mac.tag(self.cpu, [slot.start as u64, word.bits()]))
    }

    #[inline(always)]
    pub(super) fn publish(self, slot: Slot, word: Word, end: usize) {
        if self.has_canary() {
            // SAFETY: offset and size leave room for the canary in the slot.
            unsafe { self.canary(slot, word).write(end) };
        }
        self.cell(slot).store(word);
    }

    /// Wipes at least `part` of a slot that is the caller's.
    #[inline(always)]
    pub(super) fn wipe(self, slot: Slot, part: Region) {
        if self.is_narrow() {
            // SAFETY: narrow slots are short.
            unsafe { self.cpu.short_wipe(slot.start, self.slot_size.slot()) }
        } else if part.len() < SPARSE {
            self.cpu.wipe(part);
        } else {
            self.config.wipe_touched_pages(part);
        }
    }
}
