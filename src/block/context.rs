//! What an allocation is for, in one word.

/// Keep equal numbers from different sources apart.
const STACK: u64 = 0x243f_6a88_85a3_08d3;
const COMPILER: u64 = 0x1319_8a2e_0370_7344;
const EXPLICIT: u64 = 0xa409_3822_299f_31d0;
const PARTITION: u64 = 0x082e_fa98_ec4e_6c89;
const MERGED: u64 = 0x4528_21e6_38d0_1377;

/// Blocks may share memory only if their contexts are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub(crate) u64);

impl Context {
    /// Stands for the call stack, until [`Self::of_stack`] replaces it.
    pub const UNKNOWN: Self = Self(COMPILER);

    /// A token from the pass or from Clang, which gives zero where it cannot tell the type.
    #[inline(always)]
    pub const fn of_compiler(token: u64) -> Self {
        Self(token ^ COMPILER)
    }

    /// A token that the program chose.
    #[inline(always)]
    pub const fn of_token(token: u64) -> Self {
        Self(token ^ EXPLICIT)
    }

    pub(crate) const fn of_partition(hash: u64) -> Self {
        Self(hash ^ PARTITION)
    }

    /// A hash of the innermost calls.
    #[inline(always)]
    pub(crate) const fn of_stack(fingerprint: u64) -> Self {
        Self(fingerprint ^ STACK)
    }

    /// One of the contexts that others share once a thread has too many.
    pub(crate) const fn merged(index: u64) -> Self {
        Self(index ^ MERGED)
    }
}
