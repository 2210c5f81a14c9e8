//! One cache: for each class, a list of shelves. Nearly always the list has one.

use core::marker::PhantomData;
use core::sync::atomic::AtomicUsize;

use super::shelf::{Contents, Link, Shelf};
use crate::block::{Claim, Request};
use crate::config::{Class, ClassId, Config};
use crate::home::slab::bag::{SetAside, SlotOps};
use crate::home::slab::quick::Quick;
use crate::space::{Entry, Map, Space};
use crate::sys::arch::Cpu;

#[repr(C)]
pub(super) struct Table {
    config: &'static Config,
    map: Map,
    /// Its place in the pool, which also gives its lane. A kept cache has none.
    pub(super) place: Option<usize>,
    /// A word for the slab's policy.
    attachment: AtomicUsize,
    /// The shelf that served each class last, if the quick way may use it.
    pub(super) current: [Link; ClassId::COUNT],
    pub(super) first: [Link; ClassId::COUNT],
    /// The class and the other cache that housekeeping visited last. Threads that race only repeat or skip one.
    pub(super) tended: (AtomicUsize, AtomicUsize),
}

impl Table {
    pub(super) fn new(space: &Space, place: Option<usize>) -> Option<&'static Self> {
        let table = space.metadata_bytes(size_of::<Self>())? as *mut Self;
        // SAFETY: the bytes are fresh, aligned and never freed. Zeroes are valid for the other fields.
        unsafe {
            (&raw mut (*table).config).write(space.config);
            (&raw mut (*table).map).write(space.map);
            (&raw mut (*table).place).write(place);
            Some(&*table)
        }
    }

    pub(super) fn shelves(&self, class: &Class) -> impl Iterator<Item = &'static Shelf> + use<> {
        core::iter::successors(self.first[class.id.index()].get(), |shelf| shelf.next.get())
    }
}

/// A thread's right to borrow from a cache. It cannot pass to another thread, since the cache may be a kept one.
#[derive(Clone, Copy)]
pub(crate) struct Cache(pub(super) &'static Table, PhantomData<*const ()>);

impl Cache {
    /// # Safety
    /// The table is in the pool, or no other thread has a `Cache` of it.
    #[inline(always)]
    pub(super) unsafe fn of(table: &'static Table) -> Self {
        Self(table, PhantomData)
    }

    /// A multiple of 64, and above any count that fits a page.
    pub(crate) fn address(self) -> usize {
        core::ptr::from_ref(self.0) as usize
    }

    /// # Safety
    /// The number came from [`Self::address`], in this thread or in one that no longer uses the cache.
    #[inline(always)]
    pub(crate) unsafe fn at(address: usize) -> Self {
        debug_assert!(address != 0 && address.is_multiple_of(64));
        // SAFETY: tables live for good, and the caller vouches for the rest.
        unsafe { Self::of(&*(address as *const Table)) }
    }

    /// Zero, until a policy stores something there.
    #[inline(always)]
    pub(crate) fn attachment(self) -> &'static AtomicUsize {
        &self.0.attachment
    }
}

impl Quick for Cache {
    #[inline(always)]
    fn config(self) -> &'static Config {
        self.0.config
    }

    #[inline(always)]
    fn map(self) -> Map {
        self.0.map
    }

    #[inline(always)]
    unsafe fn allocate_in<C: Cpu>(self, ops: SlotOps<C>, request: Request) -> Option<usize> {
        // SAFETY: a kept shelf is in a kept cache only, which is this thread's.
        let mut loan = unsafe { self.0.current[self.0.config.classes.index_of(ops.class)].get()?.borrow() }?;
        let Contents { turn, magazine, ahead, .. } = &mut *loan;
        // SAFETY: the shelf is of this class, which the caller chose for the request.
        unsafe { magazine.try_allocate(ops, request, turn, Some(ahead)) }
    }

    #[inline(always)]
    unsafe fn free_in<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        // SAFETY: as above.
        let mut loan = unsafe { self.0.current[entry.class().index()].get()?.borrow() }?;
        // SAFETY: the shelf is of this class, and the caller vouches for the entry.
        unsafe { loan.magazine.try_free(ops, entry, address, claim, ()) }
    }
}

impl Cache {
    /// [`Quick::free_in`], but the slot that leaves the ring is set aside.
    ///
    /// # Safety
    /// As for that, and the heap has turned this on.
    #[inline(always)]
    pub(crate) unsafe fn free_aside<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        /// The slow way then counts the bytes.
        const MOST_UNCOUNTED: usize = 32 << 10;
        // SAFETY: as in `free_in`.
        let mut loan = unsafe { self.0.current[entry.class().index()].get()?.borrow() }?;
        // No allocation will check that slot soon, and it takes very many narrow ones to reach a mode's threshold.
        (loan.set_aside < MOST_UNCOUNTED && loan.magazine.oldest_looks_clean(ops)).then_some(())?;
        // SAFETY: passed on to the caller.
        unsafe { loan.magazine.try_free(ops, entry, address, claim, SetAside::new(self.0.map, ops)) }?;
        loan.set_aside += ops.class.slot();
        Some(())
    }
}
