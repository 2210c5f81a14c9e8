//! A fixed, two-way cache from an instruction's address to its rule.
//!
//! Nobody locks or waits. An entry's check word mixes the key with both values, so an entry that
//! is half written (by another thread, under a signal, at a `fork`) reads as a miss.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::hash::scramble;
use super::rule::Rule;
use super::stamp::Stamp;

const SET_BITS: u32 = 12;

/// The check word, the rule and the stamp.
type Entry = [AtomicU64; 3];

static SETS: [[Entry; 2]; 1 << SET_BITS] =
    [const { [const { [const { AtomicU64::new(0) }; 3] }; 2] }; 1 << SET_BITS];

#[inline(always)]
fn locate(pc: usize) -> (u64, &'static [Entry; 2]) {
    let key = scramble(pc as u64);
    (key, &SETS[(key >> (u64::BITS - SET_BITS)) as usize])
}

/// An empty entry is the right one for address 0: the walk ends there.
#[inline(always)]
fn read([check, rule, stamp]: &Entry, key: u64) -> Option<(Rule, Stamp)> {
    let (rule, stamp) = (rule.load(Relaxed), stamp.load(Relaxed));
    (check.load(Relaxed) == key ^ rule ^ stamp).then_some((Rule(rule), Stamp(stamp)))
}

#[inline(always)]
pub(super) fn get(pc: usize) -> Option<(Rule, Stamp)> {
    let (key, [newer, older]) = locate(pc);
    read(newer, key).or_else(|| read(older, key))
}

pub(super) fn put(pc: usize, rule: Rule, stamp: Stamp) {
    let (key, [newer, older]) = locate(pc);
    let words = [key ^ rule.0 ^ stamp.0, rule.0, stamp.0];
    for ((newer, older), word) in newer.iter().zip(older).zip(words) {
        older.store(newer.load(Relaxed), Relaxed);
        newer.store(word, Relaxed);
    }
}
