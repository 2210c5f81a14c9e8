//! The quick way through a shared magazine, for a class that has no other or a thread that has not earned one.
//!
//! Like the fast path it gives up with nothing changed, also when it would have to wait.

use super::magazine::Magazine;
use super::{Cache, Caches, is_purgeable};
use crate::block::{Claim, Request};
use crate::config::{Class, ClassId};
use crate::home::slab::bag::SlotOps;
use crate::sys::arch::Cpu;

/// One use in this many takes the slow path, which sees whether the thread has earned a magazine.
const RECKONING: u16 = 32;

/// Counts a use of the shared magazine by the owner of `own`, unless the slow path should see it.
#[inline(always)]
fn count_use(own: &mut Magazine, class: &Class) -> Option<()> {
    if !class.per_thread {
        // The table's rows for other owners are zero.
        return (class.id != ClassId::NONE && !is_purgeable(class)).then_some(());
    }
    let is_quick = own.is_empty() && !own.uses.is_multiple_of(RECKONING);
    is_quick.then(|| own.uses = own.uses.wrapping_add(1))
}

impl Caches {
    #[inline(always)]
    pub(crate) fn try_allocate_shared(
        &self,
        cpu: impl Cpu,
        cache: &mut Cache,
        request: Request,
    ) -> Option<usize> {
        let config = self.bags.space.config;
        let class = config.classes.choose(request, &config.settings)?;
        // The fast path has counted this allocation.
        (cache.countdown >= 0).then_some(())?;
        let (own, random) = cache.magazine(class.id);
        count_use(own, class)?;
        self.shared(class).try_lock()?.allocate_any(SlotOps::new(cpu, config, class), request, random, None)
    }

    #[inline(always)]
    pub(crate) fn try_free_shared(
        &self,
        cpu: impl Cpu,
        cache: &mut Cache,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let (config, entry) = (self.bags.space.config, self.bags.space.map.entry(address));
        let class = config.classes.get(entry.class());
        count_use(cache.magazine(class.id).0, class)?;
        self.shared(class).try_lock()?.free(SlotOps::new(cpu, config, class), entry, address, claim)
    }
}
