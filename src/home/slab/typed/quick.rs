//! The path through a thread's own full bin: no lock, no call, no report.
//!
//! Whatever is unusual makes these methods give up with nothing changed, and the heap then starts over.
//! With `PLAIN` they serve plain classes only, in less code.

use super::bins::Bins;
use super::full::FullBin;
use super::table::Stage;
use crate::block::Context;
use crate::block::{Claim, Request};
use crate::config::ClassId;
use crate::home::slab::bag::{PrivateLane, SlotOps};
use crate::home::slab::cache::Cache;
use crate::sys::arch::Cpu;

impl Bins {
    #[inline(always)]
    pub(crate) fn try_allocate<const PLAIN: bool>(
        &mut self,
        cpu: impl Cpu,
        cache: &mut Cache,
        context: Context,
        request: Request,
    ) -> Option<usize> {
        let classes = &self.config.classes;
        let id = if PLAIN {
            classes.plain_for(request)?
        } else {
            classes.choose(request, &self.config.settings)?.id
        };
        let class = classes.get(id);
        // SAFETY: the entry is in use and of this class, `plain_for` gives plain classes only, and the
        // magazine is used for this call alone.
        unsafe {
            let Stage::Full(bin) = self.table.get(context, id)?.stage() else { return None };
            let ops = SlotOps::new(cpu, self.config, class);
            bin.magazine_of(self.bags, class).try_allocate::<PLAIN, _>(cache, ops, request)
        }
    }

    #[inline(always)]
    pub(crate) fn try_free<const PLAIN: bool>(
        &mut self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let entry = self.map.entry(address);
        let class = self.config.classes.get(entry.class());
        // The table's rows for other owners are zero.
        (class.id != ClassId::NONE).then_some(())?;
        // SAFETY: the owner has a size class, and the label is checked before the bin is used.
        unsafe {
            let lane = PrivateLane::of(entry);
            (lane.label == self.label()).then_some(())?;
            let magazine = FullBin::around(lane).magazine_of(self.bags, class);
            magazine.try_free::<PLAIN, _>(SlotOps::new(cpu, self.config, class), entry, address, claim)
        }
    }
}
