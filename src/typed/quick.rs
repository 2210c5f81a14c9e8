//! The path through a thread's own full pool: no lock, no call, no report.
//!
//! Whatever is unusual makes these methods give up with nothing changed, and the heap then starts over.
//! With `PLAIN` they serve plain classes only, in less code.

use super::context::Context;
use super::full::FullPool;
use super::pools::Pools;
use super::table::Stage;
use crate::bag::{PrivateLane, Warden};
use crate::block::{Claim, Request, Resize};
use crate::cache::Cache;
use crate::config::ClassId;
use crate::sys::cpu::Cpu;

impl Pools {
    #[inline(always)]
    pub(crate) fn stack_depth(&self) -> usize {
        self.config.settings.context_depth
    }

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
            let Stage::Full(pool) = self.table.get(context, id)?.stage() else { return None };
            let warden = Warden::new(cpu, self.config, class);
            pool.magazine_of(self.bags, class).try_allocate::<PLAIN, _>(cache, warden, request)
        }
    }

    #[inline(always)]
    pub(crate) fn try_free<const PLAIN: bool>(
        &mut self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let owner = self.map.owner(address);
        let class = self.config.classes.get(owner.class());
        // The table's rows for other owners are zero.
        (class.id != ClassId::NONE).then_some(())?;
        // SAFETY: the owner has a size class, and the label is checked before the pool is used.
        unsafe {
            let lane = PrivateLane::of(owner);
            (lane.label == self.label()).then_some(())?;
            let magazine = FullPool::around(lane).magazine_of(self.bags, class);
            magazine.try_free::<PLAIN, _>(Warden::new(cpu, self.config, class), owner, address, claim)
        }
    }

    /// A block that stays in its slot stays in its pool, whichever that is.
    #[inline(always)]
    pub(crate) fn try_resize(
        &self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Option<Resize> {
        let owner = self.map.owner(address);
        let warden = Warden::new(cpu, self.config, self.config.classes.get(owner.class()));
        warden.quick_resize(owner, address, claim, request)
    }
}
