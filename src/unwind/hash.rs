//! The hash behind the cache of rules, stamps and fingerprints.

/// A bijection whose high bits depend on all of `value`.
#[inline(always)]
pub(super) fn scramble(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Adds `value` to a running hash.
#[inline(always)]
pub(super) fn absorb(hash: u64, value: u64) -> u64 {
    scramble(hash.rotate_left(29) ^ value)
}
