//! Allocation contexts that a Rust program names itself.

use core::alloc::{GlobalAlloc, Layout};
use core::any::TypeId;
use core::hash::{Hash, Hasher};

use super::allocator::{claim, request};
use crate::block::Context;
use crate::block::Request;
use crate::global;

/// A handle on the process's heap whose freed memory goes back to the same partition only.
///
/// That holds under [`Profile::Typed`](crate::Profile::Typed), where a partition takes the place of the call
/// stack as the context. Under other profiles it allocates as [`Ravelin`](crate::Ravelin) does. Either can
/// free a block of the other.
///
/// ```
/// use std::alloc::{GlobalAlloc, Layout};
///
/// use ravelin::{Options, Partition, Profile};
///
/// ravelin::configure!(not_global: Options::new().profile(Profile::Typed));
/// const KEYS: Partition = Partition::named("keys");
/// const PACKETS: Partition = Partition::named("packets");
///
/// fn main() {
///     let layout = Layout::new::<[u8; 32]>();
///     unsafe {
///         let key = KEYS.alloc(layout);
///         KEYS.dealloc(key, layout);
///         for _ in 0..10_000 {
///             let packet = PACKETS.alloc(layout);
///             assert!(packet.addr().abs_diff(key.addr()) >= 32);
///             PACKETS.dealloc(packet, layout);
///         }
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition(Context);

impl Partition {
    /// The partition with this name, wherever in the program it is named.
    ///
    /// Names are told apart by a 64-bit hash that is not keyed, so do not take them from input.
    ///
    /// ```
    /// use ravelin::Partition;
    ///
    /// assert_eq!(Partition::named("parser"), Partition::named("parser"));
    /// assert_ne!(Partition::named("parser"), Partition::named("sessions"));
    /// ```
    #[must_use]
    pub const fn named(name: &str) -> Self {
        Self(Context::of_partition(Digest::START.bytes(name.as_bytes()).0))
    }

    /// The partition of a type.
    ///
    /// ```
    /// use ravelin::Partition;
    ///
    /// assert_ne!(Partition::of::<u64>(), Partition::of::<i64>());
    /// ```
    #[must_use]
    #[inline]
    pub fn of<T: ?Sized + 'static>() -> Self {
        // No name holds this byte.
        let mut digest = Digest::START.word(0xff);
        TypeId::of::<T>().hash(&mut digest);
        Self(Context::of_partition(digest.finish()))
    }

    #[inline(always)]
    pub(super) fn serve(self, request: Request) -> *mut u8 {
        global::allocate_in(request, self.0)
    }

    /// # Safety
    /// The block is live, and is given up unless this fails.
    #[inline(always)]
    pub(super) unsafe fn resize(self, block: *mut u8, old: Layout, new: Request) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { global::reallocate_with(block, claim(old), new, |new| self.serve(new)) }
    }
}

// SAFETY: blocks have the requested size and alignment, never overlap, and no call unwinds.
unsafe impl GlobalAlloc for Partition {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.serve(request(layout.size(), layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.serve(request(layout.size(), layout).zeroed())
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe { global::free(pointer, claim(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller gives the block up, unless this fails.
        unsafe { self.resize(pointer, layout, request(new_size, layout)) }
    }
}

/// A hash that `const` code can compute.
struct Digest(u64);

impl Digest {
    const START: Self = Self(1);

    #[inline]
    const fn word(&self, word: u64) -> Self {
        Self((self.0.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    const fn bytes(&self, mut bytes: &[u8]) -> Self {
        let mut digest = Self(self.0);
        while let [first, rest @ ..] = bytes {
            (digest, bytes) = (digest.word(*first as u64), rest);
        }
        digest
    }
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        *self = self.bytes(bytes);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        *self = self.word(word);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
