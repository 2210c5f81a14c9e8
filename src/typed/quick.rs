//! The path through a thread's own full pool: no lock, no call, no report.
//!
//! Whatever is unusual makes these methods give up with nothing changed, and the heap then starts over.
//! With `PLAIN` they serve plain classes only, in less code.

use super::context::Context;
use super::full::FullPool;
use super::pools::Pools;
use super::table::Stage;
use crate::bag::{PrivateLane, Slot, Warden};
use crate::block::{Claim, Request, Resize};
use crate::cache::Cache;
use crate::config::{Class, ClassId};
use crate::space::Owner;
use crate::sys::cpu::Cpu;

impl Pools {
    #[inline(always)]
    pub(crate) fn stack_depth(&self) -> usize {
        self.config.settings.context_depth
    }

    /// # Safety
    /// With `PLAIN`, the class is plain.
    #[inline(always)]
    unsafe fn warden<const PLAIN: bool, C: Cpu>(&self, cpu: C, class: &'static Class) -> Warden<C> {
        let warden = Warden::new(cpu, self.config, class);
        // SAFETY: passed on to the caller.
        if PLAIN { unsafe { warden.assume_plain() } } else { warden }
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
            pool.magazine_of(self.bags, class).try_allocate(
                cache,
                self.warden::<PLAIN, _>(cpu, class),
                request,
                self.salt,
            )
        }
    }

    /// The slot around `address`, if it lies in a sub-bag.
    #[inline(always)]
    fn find<const PLAIN: bool, C: Cpu>(&self, cpu: C, address: usize) -> Option<(Warden<C>, Owner, Slot)> {
        let owner = self.map.owner(address);
        let class = self.config.classes.get(owner.class());
        // The table's rows for other owners are zero.
        if if PLAIN { !class.plain } else { class.id == ClassId::NONE } {
            return None;
        }
        // SAFETY: just checked.
        let warden = unsafe { self.warden::<PLAIN, _>(cpu, class) };
        Some((warden, owner, warden.locate(owner, address)?))
    }

    #[inline(always)]
    pub(crate) fn try_free<const PLAIN: bool>(
        &mut self,
        cpu: impl Cpu,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        let (warden, owner, slot) = self.find::<PLAIN, _>(cpu, address)?;
        let word = warden.judge(slot, address, claim)?;
        // SAFETY: a typed heap has only private lanes, and the block is live. The label is checked before
        // the pool is used, and the magazine's room before the slot is queued.
        unsafe {
            let lane = PrivateLane::of(owner);
            if lane.label != self.label() {
                return None;
            }
            let magazine = FullPool::around(lane).magazine_of(self.bags, warden.class);
            if !(magazine.has_room() && warden.is_intact(slot, word) && warden.vacate(slot, word)) {
                return None;
            }
            magazine.queue(warden, slot);
        }
        Some(())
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
        let (warden, _, slot) = self.find::<false, _>(cpu, address)?;
        let word = warden.judge(slot, address, claim)?;
        if !warden.can_resize(slot, word, request) {
            return Some(Resize::MustMove { old_size: word.size() });
        }
        warden.resize(slot, word, request).then_some(Resize::Done)
    }
}
