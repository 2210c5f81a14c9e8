//! Walks the stack by `.eh_frame`, without allocating or panicking, from any thread or handler.
//!
//! The tables give each instruction a [`Rule`] for finding its caller's frame, and the rules are
//! cached. The walk ends where no rule is simple enough: at code without tables (JIT code, a
//! static program linked without `--eh-frame-hdr`), at a signal trampoline, and at a frame
//! described by a DWARF expression. Frame pointers are never followed on a guess.
//!
//! # Why the reads are safe
//!
//! - **Code** is never read. An address is only compared and looked up.
//! - **Tables** are parsed by safe code, from a slice of one read-only segment. Its module stays
//!   loaded, because this thread is going to return into it.
//! - **Cached rules** are taken on trust only for modules that cannot be unloaded. Any other rule
//!   is used only if the module now at that address has the same build ID, or else the same table entry.
//! - **The stack** is read without trusting rules or saved registers, since hand-written tables can
//!   be wrong, coroutines fake their first return address, and reports run on damaged memory. Each
//!   read is in the walker's own page, or in one that the kernel has called readable: see [`stack`].
//! - **The walk ends**, because each step must raise the stack pointer.
//!
//! A fault is left possible only if the walk has already gone astray *and* the memory it strays
//! into is unmapped after being checked: by a racing thread, or as [`stack`] describes.

mod cache;
mod hash;
mod locks;
mod program;
mod reader;
mod rule;
mod short_rule;
mod stack;
mod stamp;
mod tables;
#[cfg(test)]
mod tests;
mod trace;

use crate::sys::arch::frame::{Frame, code_address};
use crate::sys::os::{self, UnwindSegment};
use hash::absorb;
use locks::Locks;
use rule::Rule;
use short_rule::ShortRule;
use stack::Stack;
use stamp::Stamp;
pub(crate) use trace::Trace;

/// Calls `visit` with each return address above `start`, innermost first, until it returns false
/// or the stack ends or cannot be followed. `start.pc` itself is not visited.
///
/// Hold no lock of the allocator: see [`os::module::containing`].
#[inline]
pub(crate) fn walk(start: Frame, mut visit: impl FnMut(usize) -> bool) {
    if !os::stack::walk(start, &mut visit) {
        follow(start, usize::MAX, Locks::Allowed, |return_address, _| visit(return_address));
    }
}

/// A hash of the innermost `depth` return addresses above `start`.
///
/// Code that can be unloaded also adds its stamp, so that what is later loaded in its place
/// gives other hashes. Hold no lock of the allocator.
#[inline(always)]
#[cfg_attr(ravelin_without = "typed", allow(dead_code, reason = "only that mode needs every frame"))]
pub(crate) fn fingerprint(start: Frame, depth: usize) -> u64 {
    hash_of_walk(start, depth, Locks::Allowed)
}

/// The same, for use inside any `malloc`: it ends at code that only the loader's lock would lead through.
#[inline(always)]
pub(crate) fn fingerprint_without_lock(start: Frame, depth: usize) -> u64 {
    hash_of_walk(start, depth, Locks::Forbidden)
}

/// Whether it is certain that no walk can leave this code, for want of tables.
#[inline(never)]
pub(crate) fn lacks_own_tables() -> bool {
    let frame = Frame::here();
    let has_no_rule = |module: os::module::Module| {
        module.unwind_segment().and_then(|segment| rule_and_stamp(&segment, frame.pc)).is_none()
    };
    !os::stack::walk(frame, &mut |_| false) && Locks::Forbidden.module_at(frame.pc).is_some_and(has_no_rule)
}

#[inline(always)]
fn hash_of_walk(start: Frame, depth: usize, locks: Locks) -> u64 {
    let (mut hash, mut left) = (0, depth);
    let mut add_by_the_system = |return_address: usize| {
        (hash, left) = (absorb(hash, return_address as u64), left.saturating_sub(1));
        left != 0
    };
    if !os::stack::walk(start, &mut add_by_the_system) {
        follow(start, depth, locks, |return_address, stamp| {
            hash = absorb(hash ^ stamp.0, return_address as u64);
            true
        });
    }
    hash
}

/// Visits up to `depth` return addresses, each with the stamp of the code that returns to it.
#[inline(always)]
fn follow(start: Frame, depth: usize, locks: Locks, mut visit: impl FnMut(usize, Stamp) -> bool) {
    let mut rules = Rules { checked: Stamp::PERMANENT, locks };
    let mut stack = Stack::new(&start, &rules);
    let (mut pc, mut link) = (start.pc, start.link());
    for _ in 0..depth {
        let (saved, stamp);
        match ShortRule::at(pc).and_then(|rule| stack.short_step(pc, rule)) {
            Some(found) => (saved, stamp) = (found, Stamp::PERMANENT),
            None => (stack, saved, stamp) = step_by_rule(stack, pc, link, &mut rules),
        }
        let return_address = code_address(saved);
        if return_address == 0 || !visit(return_address, stamp) {
            return;
        }
        // A call that never returns may be its function's last instruction.
        (pc, link) = (return_address - 1, None);
    }
}

/// Gives zero for the return address where the walk ends. The stack goes by value, to stay in registers.
#[cold]
#[inline(never)]
fn step_by_rule(
    mut stack: Stack,
    pc: usize,
    link: Option<usize>,
    rules: &mut Rules,
) -> (Stack, usize, Stamp) {
    let (rule, stamp) = rules.at(pc);
    if stamp == Stamp::PERMANENT {
        ShortRule::offer(pc, rule);
    }
    let saved = stack.step(pc, rule, link, rules.locks).unwrap_or(0);
    (stack, saved, stamp)
}

/// The source of rules for one walk. It keeps the last stamp that was good, as callers tend to share one.
struct Rules {
    checked: Stamp,
    locks: Locks,
}

impl Rules {
    #[inline(always)]
    fn at(&mut self, pc: usize) -> (Rule, Stamp) {
        match cache::get(pc) {
            Some(known @ (_, stamp)) if stamp == Stamp::PERMANENT || stamp == self.checked => known,
            Some(known @ (_, stamp)) if is_current(pc, stamp, self.locks) => {
                self.checked = stamp;
                known
            }
            _ => learn(pc, self.locks).unwrap_or((Rule::END, Stamp::PERMANENT)),
        }
    }
}

#[inline(never)]
fn is_current(pc: usize, stamp: Stamp, locks: Locks) -> bool {
    locks.module_at(pc).is_some_and(|module| stamp.matches(&module))
}

#[cold]
#[inline(never)]
fn learn(pc: usize, locks: Locks) -> Option<(Rule, Stamp)> {
    let module = locks.module_at(pc)?;
    let found = module.unwind_segment().and_then(|segment| rule_and_stamp(&segment, pc));
    let rule = found.map_or(Rule::END, |(rule, _)| rule);
    let stamp = match module.is_permanent() {
        true => Stamp::PERMANENT,
        false => Stamp::of_module(&module).or(found.map(|(_, stamp)| stamp))?,
    };
    cache::put(pc, rule, stamp);
    Some((rule, stamp))
}

/// Parses `bytes` as a segment at address 0 that starts with `.eh_frame_hdr`, and as one whose
/// first entry is a CIE and whose second is the FDE to use.
#[cfg(any(test, fuzzing))]
pub fn fuzz_tables(bytes: &[u8], pc: usize) {
    let segment = UnwindSegment { bytes, address: 0, header: 0 };
    if let Some((_, stamp)) = rule_and_stamp(&segment, pc) {
        assert_eq!(Stamp::of_entry(&segment, stamp.0 as u32 as usize), Some(stamp));
    }
    if let Some(length) = bytes.first_chunk().map(|length| u32::from_ne_bytes(*length)) {
        core::hint::black_box(tables::rule_from(&segment, length as usize + 4, pc));
    }
}

fn rule_and_stamp(segment: &UnwindSegment, pc: usize) -> Option<(Rule, Stamp)> {
    let (rule, fde) = tables::look_up(segment, pc)?;
    Some((rule, Stamp::of_entry(segment, fde)?))
}
