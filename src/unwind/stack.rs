//! Applies rules to the stack, reading only pages that are known to be readable.
//!
//! A stack's bounds cannot be known: coroutines make their own. So a step that leaves the current
//! page asks the kernel first. To keep system calls out of a warm walk, such a crossing is
//! remembered, by its instruction and its pages, but only if it led to an address in a module,
//! as a real frame does. For that memory to mislead, the same instruction must later run on the
//! same page with a wrong rule or frame pointer, and aim at the same page, by then unmapped.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::hash::{absorb, scramble};
use super::locks::Locks;
use super::rule::{Base, Rule, Saved};
use super::short_rule::ShortRule;
use crate::sys::arch::frame::{Frame, code_address};
use crate::sys::arch::load::load_word;
use crate::sys::os::futex::is_readable;

/// No supported system protects memory in smaller units.
const PAGE: usize = 4096;
const CROSSING_BITS: u32 = 12;

static CROSSINGS: [AtomicU64; 1 << CROSSING_BITS] = [const { AtomicU64::new(0) }; 1 << CROSSING_BITS];

pub(super) struct Stack {
    sp: usize,
    fp: usize,
    readable_page: usize,
}

impl Stack {
    /// `start` is not trusted: after a stack overflow it points at a guard page. The page of
    /// `local`, a variable of the walker, is certainly readable, and usually the same one.
    #[inline(always)]
    pub(super) fn new<T>(start: &Frame, local: &T) -> Self {
        const { assert!(size_of::<T>() != 0) };
        Self { sp: start.sp, fp: start.fp, readable_page: &raw const *local as usize / PAGE }
    }

    /// Leaves the frame that is running `pc`, and gives its return address as it was saved.
    /// Only the innermost frame has a `link` register.
    #[inline(always)]
    pub(super) fn step(&mut self, pc: usize, rule: Rule, link: Option<usize>, locks: Locks) -> Option<usize> {
        let base = if rule.base()? == Base::StackPointer { self.sp } else { self.fp };
        let top = base.wrapping_add(rule.top());
        if top % size_of::<usize>() != 0 || top < self.sp {
            return None;
        }
        let return_slot = match rule.return_address() {
            Saved::Below(bytes) if top != self.sp => top.wrapping_sub(bytes),
            Saved::InRegister => return self.leave_leaf(top, rule).and(link),
            _ => return None,
        };
        let (fp_slot, unsaved_fp) = match rule.frame_pointer() {
            Saved::Below(bytes) => (top.wrapping_sub(bytes), None),
            Saved::InRegister => (return_slot, Some(self.fp)),
            Saved::Lost => (return_slot, Some(0)),
        };
        if return_slot / PAGE != self.readable_page || fp_slot / PAGE != self.readable_page {
            may_cross(pc, self.readable_page, return_slot, fp_slot, locks).then_some(())?;
            self.readable_page = return_slot / PAGE;
        }
        debug_assert!((return_slot | fp_slot).is_multiple_of(size_of::<usize>()));
        // SAFETY: both words are aligned, so each lies within a page found readable above.
        let (return_address, saved_fp) = unsafe { (load_word(return_slot), load_word(fp_slot)) };
        (self.sp, self.fp) = (top, unsaved_fp.unwrap_or(saved_fp));
        Some(return_address)
    }

    /// The same step, if it stays within the page or makes a known crossing. Otherwise nothing changes.
    #[inline(always)]
    pub(super) fn short_step(&mut self, pc: usize, rule: ShortRule) -> Option<usize> {
        const WORD: usize = size_of::<usize>();
        let top = if rule.is_from_frame_pointer() { self.fp } else { self.sp }.wrapping_add(rule.top());
        let (return_slot, fp_slot) =
            (top.wrapping_sub(WORD), top.wrapping_sub(rule.frame_pointer().max(WORD)));
        let page = self.readable_page * PAGE;
        if top <= self.sp {
            return None;
        }
        if ((return_slot ^ page) | (fp_slot ^ page)) & !(PAGE - WORD) != 0 {
            let (remembered, key) = crossing(pc, self.readable_page, return_slot, fp_slot);
            if top % WORD != 0 || remembered.load(Relaxed) != key {
                return None;
            }
            self.readable_page = return_slot / PAGE;
        }
        debug_assert!((return_slot | fp_slot).is_multiple_of(WORD));
        // SAFETY: both words are aligned, and in pages that are known to be readable.
        let (return_address, saved_fp) = unsafe { (load_word(return_slot), load_word(fp_slot)) };
        (self.sp, self.fp) = (top, if rule.frame_pointer() == 0 { self.fp } else { saved_fp });
        Some(return_address)
    }

    /// Leaves a frame whose return address is still in the link register.
    #[inline(always)]
    fn leave_leaf(&mut self, top: usize, rule: Rule) -> Option<()> {
        self.sp = top;
        (rule.frame_pointer() == Saved::InRegister).then_some(())
    }
}

/// Where a crossing would be remembered, and as what.
#[inline(always)]
fn crossing(pc: usize, from_page: usize, return_slot: usize, fp_slot: usize) -> (&'static AtomicU64, u64) {
    let pair = |a: usize, b: usize| absorb(scramble(a as u64), b as u64);
    let key = absorb(pair(pc, from_page), pair(return_slot / PAGE, fp_slot / PAGE)) | 1;
    (&CROSSINGS[(key >> (u64::BITS - CROSSING_BITS)) as usize], key)
}

/// Whether a step from `from_page` may read both slots.
#[inline(never)]
fn may_cross(pc: usize, from_page: usize, return_slot: usize, fp_slot: usize, locks: Locks) -> bool {
    let (remembered, key) = crossing(pc, from_page, return_slot, fp_slot);
    if remembered.load(Relaxed) == key {
        return true;
    }
    debug_assert!((return_slot | fp_slot).is_multiple_of(size_of::<usize>()));
    let one_page = fp_slot / PAGE == return_slot / PAGE;
    if !(is_readable(return_slot) && (one_page || is_readable(fp_slot))) {
        return false;
    }
    // SAFETY: the kernel has just read from this aligned word.
    if locks.module_at(code_address(unsafe { load_word(return_slot) })).is_some() {
        remembered.store(key, Relaxed);
    }
    true
}
