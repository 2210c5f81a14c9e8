//! The commonest rules again, each in one word with its address, so that a step costs two loads in a row.
//!
//! It holds only rules of modules that are never unloaded, whose return address is the frame's last word.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::rule::{Base, Rule, Saved};

const INDEX_BITS: u32 = 14;
const WORD: usize = size_of::<usize>();

/// From the low bits up: the top and the saved frame pointer in words, the base, and the rest of the address.
const FP_SHIFT: u32 = 16;
const BASE_SHIFT: u32 = 23;
const ADDRESS_SHIFT: u32 = 24;

static SHORT_RULES: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; 1 << INDEX_BITS];

#[derive(Clone, Copy)]
pub(super) struct ShortRule(u64);

impl ShortRule {
    /// An empty entry answers for the lowest addresses, with a frame of no size, which no step accepts.
    #[inline(always)]
    pub(super) fn at(pc: usize) -> Option<Self> {
        let word = SHORT_RULES[pc % SHORT_RULES.len()].load(Relaxed);
        (word >> ADDRESS_SHIFT == pc as u64 >> INDEX_BITS).then_some(Self(word))
    }

    /// Keeps the rule for `pc` if it is simple enough.
    pub(super) fn offer(pc: usize, rule: Rule) -> Option<()> {
        let fit = |value: usize, bits: u32| (value >> bits == 0).then_some(value as u64);
        let fp = match rule.frame_pointer() {
            Saved::InRegister => 0,
            Saved::Below(bytes) => fit(bytes / WORD, BASE_SHIFT - FP_SHIFT)?,
            Saved::Lost => return None,
        };
        let word = fit(pc >> INDEX_BITS, u64::BITS - ADDRESS_SHIFT)? << ADDRESS_SHIFT
            | u64::from(rule.base()? == Base::FramePointer) << BASE_SHIFT
            | fp << FP_SHIFT
            | fit(rule.top() / WORD, FP_SHIFT)?;
        let place = &SHORT_RULES[pc % SHORT_RULES.len()];
        (rule.return_address() == Saved::Below(WORD) && place.load(Relaxed) != word)
            .then(|| place.store(word, Relaxed))
    }

    #[inline(always)]
    pub(super) fn is_from_frame_pointer(self) -> bool {
        self.0 >> BASE_SHIFT & 1 != 0
    }

    /// Bytes from the base up to the frame's top.
    #[inline(always)]
    pub(super) fn top(self) -> usize {
        usize::from(self.0 as u16) * WORD
    }

    /// Bytes from the top down to the saved frame pointer, or zero if that is still in its register.
    #[inline(always)]
    pub(super) fn frame_pointer(self) -> usize {
        (self.0 >> FP_SHIFT) as usize % (1 << (BASE_SHIFT - FP_SHIFT)) * WORD
    }
}
