//! The eight keyed bytes that follow a block, or that lie in a freed slot.

use crate::sys::region::Region;

/// A MAC tag, shaped for its job.
///
/// The first byte has its high bit set, so a stray NUL or ASCII byte always breaks it. The last is
/// zero, so a string over-read stops there.
/// That leaves 55 secret bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Canary(u64);

impl Canary {
    pub(crate) const LEN: usize = 8;
    /// What memory holds where no canary is.
    pub(crate) const ABSENT: Self = Self(0);

    #[inline(always)]
    pub(crate) fn from_tag(tag: [u64; 2]) -> Self {
        Self(tag[0] << 8 >> 8 | 0x80)
    }

    /// What a word holds that starts `skipped` bytes into the canary, and has zeroes after it. At most seven count.
    #[inline(always)]
    pub(crate) fn bytes_from(self, skipped: usize) -> u64 {
        self.0 >> (skipped % Self::LEN * 8)
    }

    /// # Safety
    /// The eight bytes at `address` are mapped, and the caller's to write.
    #[inline(always)]
    pub(crate) unsafe fn write(self, address: usize) {
        // SAFETY: passed on to the caller.
        unsafe { (address as *mut u64).write_unaligned(self.0) }
    }

    /// Writes as much of the canary as fits at the start of `bytes`.
    pub(crate) fn write_in(self, bytes: Region) {
        if bytes.len() >= Self::LEN {
            // SAFETY: the eight bytes lie in the region.
            return unsafe { self.write(bytes.start()) };
        }
        for (address, byte) in (bytes.start()..bytes.start() + bytes.len()).zip(self.0.to_le_bytes()) {
            // SAFETY: the byte lies in the region. A plain store might become a `memcpy` that checks bounds.
            unsafe { (address as *mut u8).write_volatile(byte) };
        }
    }

    /// The address of the first byte at the start of `bytes` that differs from the canary, if any does.
    pub(crate) fn first_change_in(self, bytes: Region) -> Option<usize> {
        bytes.first_unlike(self.0.to_le_bytes())
    }

    /// The index of the first byte at `address` that differs from the canary, if any does.
    ///
    /// # Safety
    /// The eight bytes at `address` are mapped.
    #[inline(always)]
    pub(crate) unsafe fn first_change(self, address: usize) -> Option<usize> {
        // SAFETY: passed on to the caller.
        let changes = unsafe { (address as *const u64).read_unaligned() } ^ self.0;
        (changes != 0).then(|| changes.trailing_zeros() as usize / 8)
    }
}
