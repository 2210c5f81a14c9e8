//! From an APR pool to its shadow: a radix tree in metadata memory, with no lock for `fork` to leave held.
//!
//! A pool starts a node of at least 8 KiB, so an entry for each 4 KiB keeps all pools apart.

use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use ravelin::raw::PoolHandle;

use crate::libapr::Pool;

const BITS: u32 = 12;
const FAN: usize = 1 << BITS;

/// All zero bytes are a vacant entry.
pub(crate) struct Entry {
    owner: AtomicPtr<Pool>,
    shadow: AtomicUsize,
}

impl Entry {
    #[inline]
    pub(crate) fn shadow_of(&self, pool: *mut Pool) -> Option<PoolHandle> {
        NonZeroUsize::new(self.shadow.load(Relaxed))
            .filter(|_| self.owner.load(Relaxed) == pool)
            .map(PoolHandle)
    }

    /// Fails if the entry has an owner, even this one.
    pub(crate) fn claim(&self, pool: *mut Pool) -> bool {
        self.owner.compare_exchange(core::ptr::null_mut(), pool, Acquire, Relaxed).is_ok()
    }

    pub(crate) fn fill(&self, shadow: PoolHandle) {
        self.shadow.store(shadow.0.get(), Relaxed);
    }

    pub(crate) fn vacate(&self) -> Option<PoolHandle> {
        let shadow = self.shadow.swap(0, Relaxed);
        self.owner.store(core::ptr::null_mut(), Release);
        NonZeroUsize::new(shadow).map(PoolHandle)
    }
}

/// # Safety
/// All zero bytes are a value of the type.
unsafe trait Zeroable {}
// SAFETY: it consists of atomics.
unsafe impl Zeroable for Entry {}
// SAFETY: it is one atomic.
unsafe impl<T> Zeroable for Level<T> {}

/// An array that is made on first use.
struct Level<T>(AtomicPtr<[T; FAN]>);

impl<T: Zeroable> Level<T> {
    #[inline]
    fn at(&self, index: usize) -> Option<&T> {
        // SAFETY: the pointer is null, or an array that lives for good.
        let array = unsafe { self.0.load(Acquire).as_ref().or_else(|| self.make()?.as_ref()) }?;
        Some(&array[index % FAN])
    }

    /// The loser of a race leaves its pages untouched.
    #[cold]
    fn make(&self) -> Option<*mut [T; FAN]> {
        let fresh = ravelin::raw::metadata(size_of::<[T; FAN]>())? as *mut [T; FAN];
        debug_assert!(fresh.is_aligned());
        Some(self.0.compare_exchange(core::ptr::null_mut(), fresh, AcqRel, Acquire).err().unwrap_or(fresh))
    }
}

/// The entry for a pool's address, unless memory has run out.
#[inline]
pub(crate) fn entry(pool: *mut Pool) -> Option<&'static Entry> {
    static ROOT: Level<Level<Level<Entry>>> = Level(AtomicPtr::new(core::ptr::null_mut()));
    ROOT.at(pool.addr() >> (3 * BITS))?.at(pool.addr() >> (2 * BITS))?.at(pool.addr() >> BITS)
}
