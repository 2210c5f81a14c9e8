//! A slot's life: checked while free, occupied, checked while live, vacated.
//!
//! A check here only says yes or no, and a no changes nothing. `diagnose` then finds out why.
//!
//! ```text
//! live:   | zeroes | block | canary | zeroes |
//! freed:  | zeroes, in big slots with a canary somewhere in the old block |
//! ```

use super::sub_bag::{LEAD, SubBag};
use super::word::{State, Word, WordCell};
use crate::block::{Block, Claim, Request};
use crate::config::{Class, Config};
use crate::secret::{Canary, Dice};
use crate::space::Owner;
use crate::sys::cpu::{self, Cpu, Detected};
use crate::sys::pages::{Hint, Pages, align_up};
use crate::sys::region::Region;

/// The most that one step of a patrol reads of a slot.
pub(crate) const STRIPE: usize = 256;

/// A block from this size on may span pages that the program never touched.
const SPARSE: usize = 16 << 10;

/// The addresses of a slot and of its word. Only a warden of the slot's class may be given it.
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

/// Looks after the slots of one class.
#[derive(Clone, Copy)]
pub(crate) struct Warden<C = Detected> {
    pub(super) cpu: C,
    pub(super) config: &'static Config,
    pub(crate) class: &'static Class,
    /// Known to be plain. The fast path passes a constant, so the compiler drops every other case.
    plain: bool,
    narrow: bool,
}

impl Warden {
    pub(crate) fn of(config: &'static Config, class: &'static Class) -> Self {
        Self::new(config.cpu, config, class)
    }
}

impl<C: Cpu> Warden<C> {
    #[inline(always)]
    pub(crate) fn new(cpu: C, config: &'static Config, class: &'static Class) -> Self {
        Self { cpu, config, class, plain: false, narrow: class.narrow }
    }

    /// # Safety
    /// The class is plain, and the warden is given no over-aligned request.
    #[inline(always)]
    pub(crate) unsafe fn assume_plain(self) -> Self {
        Self { plain: true, narrow: true, ..self }
    }

    /// The same warden, if the class is narrow. The compiler then drops the code for wide ones.
    #[inline(always)]
    pub(crate) fn if_narrow(self) -> Option<Self> {
        self.narrow.then_some(Self { narrow: true, ..self })
    }

    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.plain
    }

    #[inline(always)]
    fn is_narrow(self) -> bool {
        self.narrow
    }

    #[inline(always)]
    fn has_canary(self) -> bool {
        self.plain || self.class.canary
    }

    #[inline(always)]
    pub(super) fn has_free_canary(self) -> bool {
        !self.plain && self.class.free_canary
    }

    #[inline(always)]
    fn wipes(self) -> bool {
        self.plain || self.class.wipe
    }

    /// Fetches both ends of a slot and its word.
    #[inline(always)]
    pub(crate) fn prefetch(self, slot: Slot) {
        cpu::prefetch(slot.start);
        cpu::prefetch(slot.start + self.class.slot() - 1);
        cpu::prefetch(slot.word);
    }

    /// Fetches whatever lies `distance` bytes from a slot.
    #[inline(always)]
    pub(crate) fn prefetch_at(self, slot: Slot, distance: isize) {
        cpu::prefetch(slot.start.wrapping_add_signed(distance));
        cpu::prefetch(slot.start.wrapping_add_signed(distance) + self.class.slot() - 1);
    }

    /// The slot around `address`, whose `owner` is a sub-bag of this class.
    #[inline(always)]
    pub(crate) fn locate(self, owner: Owner, address: usize) -> Option<Slot> {
        let first = owner.range_start(address) + LEAD;
        let index = self.class.slots_in(address.checked_sub(first)?);
        let word = SubBag::word_address(owner.metadata(), index, self.is_narrow());
        Some(Slot { start: first + index * self.class.slot(), word })
    }

    #[inline(always)]
    pub(crate) fn cell(self, slot: Slot) -> WordCell {
        // SAFETY: the slot is of this class, which decides the width.
        unsafe { WordCell::at(slot.word, self.is_narrow()) }
    }

    /// For a slot that is not blank, or that a bag gave out: others may reach past their sub-bag.
    #[inline(always)]
    pub(super) fn bytes(self, slot: Slot) -> Region {
        // SAFETY: a sub-bag stays mapped while any of its slots is out of the bag, or the bag is locked.
        unsafe { Region::new(slot.start, self.class.slot()) }
    }

    #[inline(always)]
    pub(super) fn canary(self, slot: Slot, word: Word) -> Canary {
        Canary::from_tag(self.config.mac.tag(self.cpu, [slot.start as u64, word.bits()]))
    }

    /// The canary of a free slot and its offset, if it has one. The tag also chooses the place.
    #[inline(always)]
    pub(super) fn free_canary(self, slot: Slot, word: Word) -> Option<(Canary, usize)> {
        if !self.has_free_canary() || word.state() != State::FREED {
            return None;
        }
        let tag = self.config.mac.tag(self.cpu, [slot.start as u64, word.bits()]);
        let places = word.size().saturating_sub(Canary::LEN) + 1;
        Some((Canary::from_tag(tag), word.offset() + Dice::pair(tag[1]).0.below(places)))
    }

    /// Checks the free canary, and the other bytes at the offsets `from..to`.
    #[inline(always)]
    pub(super) fn is_clean_between(self, slot: Slot, word: Word, from: usize, to: usize) -> bool {
        let bytes = self.bytes(slot).before(to);
        let Some((canary, at)) = self.free_canary(slot, word) else {
            return self.cpu.is_zero(bytes.from(from));
        };
        // SAFETY: the canary lies in the slot.
        unsafe { canary.first_change(slot.start + at) }.is_none()
            && self.cpu.is_zero(bytes.before(at).from(from))
            && self.cpu.is_zero(bytes.from(from.max(at + Canary::LEN)))
    }

    /// One step of a patrol: checks the stripe of a free slot that starts at offset `from`.
    #[inline(always)]
    pub(crate) fn stripe_is_clean(self, slot: Slot, from: usize) -> bool {
        if self.is_narrow() {
            let len = self.class.slot();
            let canary =
                if self.has_free_canary() { self.free_canary(slot, self.cell(slot).load()) } else { None };
            // SAFETY: narrow slots are short, and the canary lies in the slot.
            return unsafe {
                match canary {
                    Some((canary, at)) => {
                        canary.first_change(slot.start + at).is_none()
                            && self.cpu.short_is_zero_outside(slot.start, len, at, at + Canary::LEN)
                    }
                    None => self.cpu.short_are_zero([slot.start], len),
                }
            };
        }
        // Reading pages that have no memory yet would cost a fault each.
        let word = self.cell(slot).load();
        word.state() != State::FREED || self.is_clean_between(slot, word, from, from + STRIPE)
    }

    /// Checks several free slots at once, if the class is known to be plain.
    #[inline(always)]
    pub(crate) fn plain_are_clean(self, [a, b, c]: [Slot; 3]) -> bool {
        // SAFETY: plain slots are short.
        self.plain && unsafe { self.cpu.short_are_zero([a.start, b.start, c.start], self.class.slot()) }
    }

    /// The last check of a free slot.
    #[inline(always)]
    pub(crate) fn is_fit_for_reuse(self, slot: Slot, request: Request) -> bool {
        let (word, len) = (self.cell(slot).load(), self.class.slot());
        if !self.wipes() {
            return true;
        } else if self.is_narrow() {
            return self.stripe_is_clean(slot, 0);
        }
        let scan = match word.state() {
            State::BLANK => request.is_zeroed() && len < SPARSE,
            _ => self.class.scan || request.is_zeroed(),
        };
        if scan && len >= SPARSE && word.state() == State::RELEASED {
            Pages::around(slot.start, slot.start + len, self.config.page).hint(Hint::PopulateForReading);
        }
        self.is_clean_between(slot, word, 0, if scan { len } else { 0 })
    }

    /// Puts a block at a random offset in a free slot, and returns its address.
    ///
    /// The slot is the caller's alone and has been checked, and the class was chosen for the request.
    #[inline(always)]
    pub(crate) fn occupy(self, slot: Slot, request: Request, dice: Dice) -> usize {
        let cell = self.cell(slot);
        let old = cell.load();
        if !self.wipes() && request.is_zeroed() && old.state() != State::BLANK {
            self.wipe(slot, self.bytes(slot));
        }
        // Every slot is aligned for ordinary requests.
        let lowest = if !self.plain && request.is_over_aligned() {
            align_up(slot.start, request.align()) - slot.start
        } else {
            0
        };
        let offsets = ((self.class.slot() - Canary::LEN - request.size - lowest) >> request.align_log2()) + 1;
        let offset = lowest + (dice.below(offsets) << request.align_log2());
        let word = old.next_use(request.kind(), offset, request.size);

        // A sweep from another thread must not judge the slot while it changes.
        cell.store(old.with_state(State::BUSY));
        cpu::order_stores();
        self.erase_free_canary(slot, old);
        self.publish(slot, word, slot.start + offset + request.size);
        slot.start + offset
    }

    #[inline(always)]
    pub(super) fn erase_free_canary(self, slot: Slot, word: Word) {
        if self.has_free_canary() && self.is_narrow() {
            // Quicker than finding the canary again.
            self.wipe(slot, self.bytes(slot));
        } else if let Some((_, at)) = self.free_canary(slot, word) {
            // SAFETY: the canary lies in the slot.
            unsafe { Canary::ABSENT.write(slot.start + at) };
        }
    }

    #[inline(always)]
    fn publish(self, slot: Slot, word: Word, end: usize) {
        if self.has_canary() {
            // SAFETY: offset and size leave room for the canary in the slot.
            unsafe { self.canary(slot, word).write(end) };
        }
        self.cell(slot).store(word);
    }

    /// The slot's word, if a live block starts at `address` and all of `claim` is true of it.
    #[inline(always)]
    pub(crate) fn judge(self, slot: Slot, address: usize, claim: Claim) -> Option<Word> {
        let word = self.cell(slot).load();
        let block = slot.block(word);
        (word.state() == State::live(claim.kind()) && block.start == address && claim.fits(block))
            .then_some(word)
    }

    /// Checks a live block's canary, and the byte before the block.
    #[inline(always)]
    fn edges_are_intact(self, slot: Slot, word: Word) -> bool {
        let block = slot.block(word);
        // SAFETY: the canary lies in the slot. Before any slot lies another, or the sub-bag's lead,
        // and the last byte of either is always zero.
        unsafe {
            self.canary(slot, word).first_change(block.end()).is_none()
                && (!self.wipes() || ((block.start - 1) as *const u8).read_volatile() == 0)
        }
    }

    /// Checks everything around a live block.
    #[inline(always)]
    pub(crate) fn is_intact(self, slot: Slot, word: Word) -> bool {
        if !self.has_canary() {
            return true;
        }
        let (bytes, from, to) = (self.bytes(slot), word.offset(), word.offset() + word.size() + Canary::LEN);
        let padding_is_zero = if !self.wipes() {
            true
        } else if self.is_narrow() {
            // SAFETY: narrow slots are short.
            unsafe { self.cpu.short_is_zero_outside(slot.start, bytes.len(), from, to) }
        } else {
            self.cpu.is_zero(bytes.before(from)) && self.cpu.is_zero(bytes.from(to))
        };
        padding_is_zero && self.edges_are_intact(slot, word)
    }

    /// Frees an intact block, unless another thread got there first. The slot is then the caller's.
    #[inline(always)]
    pub(crate) fn vacate(self, slot: Slot, word: Word) -> bool {
        let (cell, bytes) = (self.cell(slot), self.bytes(slot));
        if !cell.seize(word) {
            return false;
        }
        cpu::order_stores();
        let freed = word.with_state(State::FREED);
        if self.wipes() {
            // The check for the canary also found the padding zero.
            let used = bytes.from(word.offset()).before(word.size() + Canary::LEN);
            self.wipe(slot, if self.has_canary() { used } else { bytes });
            if let Some((canary, at)) = self.free_canary(slot, freed) {
                // SAFETY: the canary lies in the slot.
                unsafe { canary.write(slot.start + at) };
            }
        }
        cell.store(freed);
        true
    }

    /// Wipes at least `part` of a slot that is the caller's.
    #[inline(always)]
    fn wipe(self, slot: Slot, part: Region) {
        if self.is_narrow() {
            // SAFETY: narrow slots are short.
            unsafe { self.cpu.short_wipe(slot.start, self.class.slot()) }
        } else if part.len() < SPARSE {
            self.cpu.wipe(part);
        } else {
            wipe_touched_pages(self.config, part);
        }
    }

    /// Whether a block should stay in its slot: it must fit, and not waste most of it.
    #[inline(always)]
    pub(crate) fn can_resize(self, slot: Slot, word: Word, request: Request) -> bool {
        let room = self.class.slot() - word.offset() - Canary::LEN;
        let wasteful = request.size < word.size() && request.size + STRIPE / 8 < self.class.capacity() / 2;
        request.size <= room && !wasteful && slot.block(word).start & (request.align() - 1) == 0
    }

    /// Resizes a block that [can](Self::can_resize) stay, unless it is damaged or another thread took it.
    ///
    /// Only the padding that the block grows into is checked, so that small steps take linear time.
    #[inline(always)]
    pub(crate) fn resize(self, slot: Slot, word: Word, request: Request) -> bool {
        let from_block = self.bytes(slot).from(word.offset());
        let (old_end, new_end) = (word.size() + Canary::LEN, request.size + Canary::LEN);
        let padding_is_zero = !self.wipes() || self.cpu.is_zero(from_block.before(new_end).from(old_end));
        let intact = !self.has_canary() || padding_is_zero && self.edges_are_intact(slot, word);
        if !intact || !self.cell(slot).seize(word) {
            return false;
        }
        cpu::order_stores();
        self.cpu.wipe(from_block.before(old_end).from(word.size().min(request.size)));
        let resized = word.next_use(request.kind(), word.offset(), request.size);
        self.publish(slot, resized, slot.block(resized).end());
        true
    }
}

/// Wipes without writing to pages that are zero already, which may have no memory behind them.
#[inline(never)]
fn wipe_touched_pages(config: &Config, bytes: Region) {
    for page in bytes.pieces(config.page) {
        if !config.cpu.is_zero(page.before(STRIPE)) || !config.cpu.is_zero(page.from(STRIPE)) {
            config.cpu.wipe(page);
        }
    }
}
