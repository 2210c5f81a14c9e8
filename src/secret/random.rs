//! Random choices. PCG is quick but not cryptographic, so every generator is seeded through the MAC
//! and is soon replaced.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rand_core::RngCore;
use rand_pcg::Pcg64Mcg;

use super::Mac;
use crate::sys::arch::Cpu;

pub(crate) struct Random(Pcg64Mcg);

/// Thirty-two random bits, good for one choice.
#[derive(Clone, Copy)]
pub(crate) struct Dice(u32);

impl Dice {
    /// A number below `count`, which is at most 2³².
    #[inline(always)]
    pub(crate) fn below(self, count: usize) -> usize {
        (self.0 as usize * count) >> 32
    }

    /// Two independent choices from 64 random bits.
    #[inline(always)]
    pub(crate) fn pair(bits: u64) -> (Self, Self) {
        (Self(bits as u32), Self((bits >> 32) as u32))
    }
}

impl Random {
    #[inline(always)]
    pub(crate) fn roll(&mut self) -> (Dice, Dice) {
        Dice::pair(self.0.next_u64())
    }

    pub(crate) fn below(&mut self, count: usize) -> usize {
        self.roll().0.below(count)
    }

    /// True in `percent` of calls.
    pub(crate) fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }
}

/// A heap's supply of generators, each different from all before it.
#[derive(Default)]
pub(crate) struct Seeds(AtomicU64);

impl Seeds {
    /// No block has this address, so no canary is ever a seed.
    const DOMAIN: u64 = u64::MAX;

    pub(crate) fn next(&self, cpu: impl Cpu, mac: &Mac) -> Random {
        let [low, high] = mac.tag(cpu, [Self::DOMAIN, self.0.fetch_add(1, Relaxed)]);
        Random(Pcg64Mcg::new(u128::from(high) << 64 | u128::from(low)))
    }

    /// Goes on from half the period beyond `other`, so that the two never give the same seed.
    pub(crate) fn keep_apart_from(&self, other: &Self) {
        self.0.store(other.0.load(Relaxed) ^ 1 << 63, Relaxed);
    }

    /// Leaves the sequence that the parent goes on with. The parent must skip a seed for each child.
    pub(crate) fn diverge(&self, cpu: impl Cpu, mac: &Mac) {
        self.0.store(mac.tag(cpu, [Self::DOMAIN - 1, self.0.load(Relaxed)])[0], Relaxed);
    }
}
