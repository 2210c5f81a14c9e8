//! The slab's usual caches, but a slot that leaves its delay is set aside.

use super::Sweep;
use crate::block::{Claim, Request};
use crate::config::{Class, Config};
use crate::home::Caller;
use crate::home::slab::bag::{SlotOps, Vacated};
use crate::home::slab::quick::Quick;
use crate::home::slab::{Cache, Policy};
use crate::report::{Failure, Violation};
use crate::space::{Entry, Map};
use crate::sys::arch::Cpu;
use crate::sys::lock::Fork;

impl Policy for Sweep {
    unsafe fn allocate(
        &self,
        caller: &mut Caller,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        // SAFETY: passed on to the caller.
        unsafe { self.caches.allocate(caller, class, request) }
    }

    unsafe fn accept(&self, caller: &mut Caller, class: &'static Class, slot: Vacated) {
        // SAFETY: passed on to the caller. `Round::new` has turned it on.
        unsafe { self.caches.accept_aside(caller, class, slot) }
    }

    fn take_turn(&self, caller: &mut Caller, class: &'static Class) -> Result<bool, Violation> {
        self.caches.take_turn(caller, class)
    }

    fn takes_sample(&self, caller: &mut Caller, class: &'static Class) -> bool {
        self.caches.takes_sample(caller, class)
    }

    fn trim(&self, caller: &mut Caller) -> Result<(), Violation> {
        self.caches.trim(caller)
    }

    fn drain(&self, caller: &mut Caller) {
        self.caches.drain(caller);
    }

    fn diverge(&self, caller: &Caller) {
        self.caches.diverge(caller);
    }

    fn hold_locks(&self, fork: Fork) {
        self.caches.hold_locks(fork);
    }
}

/// The quick way under this policy.
#[derive(Clone, Copy)]
pub(crate) struct SettingAside(Cache);

impl SettingAside {
    /// # Safety
    /// The cache's heap sweeps.
    #[inline(always)]
    pub(crate) unsafe fn new(cache: Cache) -> Self {
        debug_assert!(cache.config().settings.sweep_at != 0);
        Self(cache)
    }
}

impl Quick for SettingAside {
    #[inline(always)]
    fn config(self) -> &'static Config {
        self.0.config()
    }

    #[inline(always)]
    fn map(self) -> Map {
        self.0.map()
    }

    #[inline(always)]
    unsafe fn allocate_in<C: Cpu>(self, ops: SlotOps<C>, request: Request) -> Option<usize> {
        // SAFETY: passed on to the caller.
        unsafe { self.0.allocate_in(ops, request) }
    }

    #[inline(always)]
    unsafe fn free_in<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()> {
        // SAFETY: passed on to the caller. The cache's heap sweeps, and so sets slots aside.
        unsafe { self.0.free_aside(ops, entry, address, claim) }
    }
}
