//! Allocate, free and resize in full: the one place that routes between the homes.
//!
//! A heap is an ordinary value. It prints nothing: a heap bug comes back as an error, with no lock held.

#[cfg(all(test, not(loom)))]
mod corners;
mod limit;
#[cfg(any(test, fuzzing))]
pub(crate) mod model;
#[cfg(all(test, loom))]
mod races;
mod stats;
mod tagging;
#[cfg(test)]
mod tests;

use crate::block::{Claim, Lookup, Request, Resize};
use crate::config::Config;
use crate::home::large::Large;
use crate::home::slab::Slab;
use crate::home::{Caller, History, Home};
#[cfg(not(ravelin_without = "fuzz"))]
use crate::mode::fuzz::Fuzz;
use crate::mode::guarded::Guarded;
#[cfg(not(ravelin_without = "trap"))]
use crate::mode::trap::Trap;
use crate::options::{Profile, Settings};
use crate::report::{Failure, Violation};
use crate::space::{Owner, Space};
use crate::sys::lock::Fork;
use crate::sys::os::tagging::is_on as has_tags;

pub(crate) struct Heap {
    pub(crate) config: &'static Config,
    pub(crate) space: &'static Space,
    pub(crate) slab: Slab,
    large: Large,
    /// With `guard_sample`.
    guarded: Option<&'static Guarded>,
    /// Under `profile=trap`, or with `trap_sample`.
    #[cfg(not(ravelin_without = "trap"))]
    trap: Option<&'static Trap>,
    /// Under `profile=fuzz`, where all blocks come from.
    #[cfg(not(ravelin_without = "fuzz"))]
    pub(crate) fuzz: Option<&'static Fuzz>,
}

/// Evaluates `$call` on the home that owns `$entry`, or gives nothing if none does.
///
/// It is a macro so that each arm calls its home directly: every checked `memcpy` comes through here.
macro_rules! route {
    ($heap:expr, $entry:expr, |$home:ident| $call:expr) => {
        match $entry.owner() {
            Owner::Nobody | Owner::Guard => None,
            Owner::Slab => Some(&$heap.slab).map(|$home| $call),
            Owner::Large => Some(&$heap.large).map(|$home| $call),
            Owner::Guarded => $heap.guarded.map(|$home| $call),
            #[cfg(not(ravelin_without = "trap"))]
            Owner::Trap => $heap.trap.map(|$home| $call),
            #[cfg(not(ravelin_without = "fuzz"))]
            Owner::Fuzz => $heap.fuzz.map(|$home| $call),
        }
    };
}

impl Heap {
    /// A heap lives for good, in its own metadata.
    pub(crate) fn new(settings: Settings) -> Option<&'static Self> {
        let space = Space::new(settings)?;
        Some(space.keep(Self {
            config: space.config,
            space,
            slab: Slab::new(space)?,
            large: Large::new(space),
            guarded: Guarded::if_wanted(space)?,
            #[cfg(not(ravelin_without = "trap"))]
            trap: Trap::if_wanted(space)?,
            #[cfg(not(ravelin_without = "fuzz"))]
            fuzz: Fuzz::if_wanted(space)?,
        })?)
    }

    /// The homes in use, in the order in which they are offered a request and in which their locks nest.
    fn homes(&self) -> impl DoubleEndedIterator<Item = &dyn Home> {
        let homes = [
            #[cfg(not(ravelin_without = "fuzz"))]
            self.fuzz.map(|fuzz| fuzz as &dyn Home),
            self.guarded.map(|guarded| guarded as &dyn Home),
            #[cfg(not(ravelin_without = "trap"))]
            self.trap.map(|trap| trap as &dyn Home),
            Some(&self.slab as &dyn Home),
            Some(&self.large),
        ];
        homes.into_iter().flatten()
    }

    pub(crate) fn allocate(&self, caller: &mut Caller<'_>, request: Request) -> Result<usize, Failure> {
        if has_tags() { self.allocate_tagged(caller, request) } else { self.allocate_plain(caller, request) }
    }

    #[inline(always)]
    fn allocate_plain(&self, caller: &mut Caller<'_>, request: Request) -> Result<usize, Failure> {
        if !request.is_possible() {
            let is_capped =
                self.config.settings.profile == Profile::Fuzz && self.config.settings.memory_limit != 0;
            return Err(if is_capped { Failure::OverLimit } else { Failure::OutOfMemory });
        }
        self.large.age();
        match self.place(caller, request) {
            Err(Failure::OutOfMemory) => self.place_at_the_limit(caller, request),
            outcome => outcome,
        }
    }

    fn place(&self, caller: &mut Caller<'_>, request: Request) -> Result<usize, Failure> {
        for home in self.homes() {
            if let Some(address) = home.allocate(caller, request)? {
                return Ok(address);
            }
        }
        Err(Failure::OutOfMemory)
    }

    pub(crate) fn free(
        &self,
        caller: &mut Caller<'_>,
        address: usize,
        claim: Claim,
    ) -> Result<(), Violation> {
        if has_tags() {
            self.free_tagged(caller, address, claim)
        } else {
            self.free_plain(caller, address, claim)
        }
    }

    #[inline(always)]
    fn free_plain(&self, caller: &mut Caller<'_>, address: usize, claim: Claim) -> Result<(), Violation> {
        let entry = self.space.map.entry(address);
        route!(self, entry, |home| home.free(caller, entry, address, claim))
            .unwrap_or(Err(Violation::ForeignFree { pointer: address }))
    }

    /// Resizes a block where it is, or says that it must move. A violation changes nothing.
    pub(crate) fn try_resize(
        &self,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        if has_tags() {
            self.try_resize_tagged(address, claim, request)
        } else {
            self.try_resize_plain(address, claim, request)
        }
    }

    #[inline(always)]
    fn try_resize_plain(&self, address: usize, claim: Claim, request: Request) -> Result<Resize, Violation> {
        let entry = self.space.map.entry(address);
        route!(self, entry, |home| home.try_resize(entry, address, claim, request))
            .unwrap_or(Err(Violation::ForeignFree { pointer: address }))
    }

    /// What lies at any address. Takes no lock, and reads metadata only.
    #[inline(always)]
    pub(crate) fn look_up(&self, address: usize) -> Lookup {
        if has_tags() { self.look_up_tagged(address) } else { self.look_up_plain(address) }
    }

    #[inline(always)]
    fn look_up_plain(&self, address: usize) -> Lookup {
        let entry = self.space.map.entry(address);
        route!(self, entry, |home| home.look_up(entry, address)).unwrap_or(Lookup::Foreign)
    }

    pub(crate) fn history(&self, address: usize) -> Option<History> {
        route!(self, self.space.map.entry(address), |home| home.history(address))?
    }

    pub(crate) fn forgive(&self, address: usize) -> bool {
        route!(self, self.space.map.entry(address), |home| home.forgive(address)) == Some(true)
    }

    /// Copies the contents of a block that is about to be freed to one that is new.
    ///
    /// # Safety
    /// Both blocks are the caller's, and have `len` bytes.
    pub(crate) unsafe fn transfer(&self, from: usize, to: usize, len: usize) {
        let _unchecked = self.suspend_tag_checks();
        let is_large = |address| self.space.map.entry(address).owner() == Owner::Large;
        // SAFETY: passed on to the caller. New large blocks are zero.
        unsafe {
            if is_large(to) {
                self.large.transfer(from, to, len, is_large(from));
            } else {
                (to as *mut u8).copy_from_nonoverlapping(from as *const u8, len);
            }
        }
    }

    /// Gives free memory back now, and returns whether there was any.
    pub(crate) fn trim(&self, caller: &mut Caller<'_>) -> Result<bool, Violation> {
        let _unchecked = self.suspend_tag_checks();
        self.homes().try_fold(false, |any, home| Ok(home.trim(caller)? | any))
    }

    /// Checks every canary, all padding and every freed slot, while other threads go on.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let _unchecked = self.suspend_tag_checks();
        for home in self.homes() {
            home.verify(found);
        }
    }

    /// Takes or releases every lock, outermost first.
    pub(crate) fn hold_locks(&self, fork: Fork) {
        for home in self.homes() {
            home.hold_locks(fork);
        }
        self.space.hold_locks(fork);
    }
}
