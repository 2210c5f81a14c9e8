//! The quick way through a thread's own full bins.

use core::ptr::NonNull;

use super::bins::Bins;
use super::full::FullBin;
use super::table::Stage;
use crate::block::{Claim, Context, Request};
use crate::config::Config;
use crate::home::slab::Cache;
use crate::home::slab::bag::{PrivateLane, SlotOps};
use crate::home::slab::quick::Quick;
use crate::space::{Entry, Map};
use crate::sys::arch::Cpu;

/// A thread's bins, and the context of one call.
#[derive(Clone, Copy)]
pub(crate) struct OwnBins {
    bins: NonNull<Bins>,
    context: Context,
}

impl OwnBins {
    /// Nothing if the slow way must see this call.
    ///
    /// # Safety
    /// The cache is one of a typed heap, and nothing else uses its bins while a method of the result runs.
    #[inline(always)]
    pub(crate) unsafe fn of(cache: Cache, context: Context) -> Option<Self> {
        // SAFETY: passed on to the caller.
        let bins = unsafe { Bins::of(cache) }.filter(|bins| !bins.has_forked)?;
        Some(Self { bins: bins.into(), context })
    }

    #[inline(always)]
    fn bins(self) -> &'static mut Bins {
        // SAFETY: see `of`. Each method below calls this once.
        unsafe { &mut *self.bins.as_ptr() }
    }
}

impl Quick for OwnBins {
    #[inline(always)]
    fn config(self) -> &'static Config {
        self.bins().config
    }

    #[inline(always)]
    fn map(self) -> Map {
        self.bins().map
    }

    #[inline(always)]
    fn context(self) -> Context {
        self.context
    }

    #[inline(always)]
    unsafe fn allocate_in<C: Cpu>(self, ops: SlotOps<C>, request: Request) -> Option<usize> {
        let bins = self.bins();
        // SAFETY: the row is in use and of this class, and the magazine is used for this call alone.
        unsafe {
            let Stage::Full(bin) = bins.table.get(self.context, ops.class.id)?.stage() else { return None };
            if !ops.is_plain() {
                bin.note_use();
            }
            bin.magazine_of(bins.bags, ops.class).try_allocate(ops, request, &mut bins.turn)
        }
    }

    #[inline(always)]
    unsafe fn free_in<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let bins = self.bins();
        // SAFETY: the caller vouches for the entry, and the label is checked before the bin is used.
        unsafe {
            let lane = PrivateLane::of(entry);
            (lane.label == bins.label()).then_some(())?;
            FullBin::around(lane).magazine_of(bins.bags, ops.class).try_free(ops, entry, address, claim)
        }
    }
}
