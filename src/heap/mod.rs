//! Allocate, free and resize in full: the one place that routes between the homes.
//!
//! A heap is an ordinary value. It prints nothing: a heap bug comes back as an error, with no lock held.

#[cfg(not(ravelin_without = "malloc"))]
mod bounds;
#[cfg(all(test, not(loom)))]
mod corners;
mod idle;
mod limit;
#[cfg(any(test, fuzzing))]
pub(crate) mod model;
mod modes;
#[cfg(all(test, loom))]
mod races;
mod stats;
#[cfg(test)]
mod tests;

use modes::Modes;

use crate::block::{Claim, Lookup, Request, Resize};
use crate::config::Config;
use crate::home::large::Large;
use crate::home::slab::Slab;
use crate::home::{Caller, History, Home};
use crate::options::Settings;
use crate::report::{Failure, Violation};
use crate::space::{Owner, Space};
use crate::sys::lock::Fork;

pub(crate) struct Heap {
    pub(crate) config: &'static Config,
    pub(crate) space: &'static Space,
    pub(crate) slab: Slab,
    large: &'static Large,
    pub(crate) modes: Modes,
}

/// Evaluates `$call` on the home that owns `$entry`, or gives nothing if none does.
///
/// It is a macro so that the core's homes are called directly: every checked `memcpy` comes through here.
macro_rules! route {
    ($heap:expr, $entry:expr, |$home:ident| $call:expr) => {
        match $entry.owner() {
            Owner::Nobody | Owner::Guard => None,
            Owner::Slab => Some(&$heap.slab).map(|$home| $call),
            Owner::Large => Some($heap.large).map(|$home| $call),
            other => $heap.modes.home_of(other).map(|$home| $call),
        }
    };
}

impl Heap {
    /// A heap lives for good, in its own metadata.
    pub(crate) fn new(settings: Settings) -> Option<&'static Self> {
        let space = Space::new(settings)?;
        let (mut slab, large) = (Slab::new(space)?, &*space.keep(Large::new(space, modes::FENCE))?);
        let modes = Modes::new(space, &mut slab, large)?;
        Some(space.keep(Self { config: space.config, space, slab, large, modes })?)
    }

    /// The homes in use, in the order in which they are offered a request and in which their locks nest.
    fn homes(&self) -> impl DoubleEndedIterator<Item = &dyn Home> {
        self.modes.homes().chain([&self.slab as &dyn Home, self.large])
    }

    pub(crate) fn allocate(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        match self.wrapper() {
            Some(wrapper) => wrapper.allocate(caller, request),
            None => self.allocate_in_a_home(caller, request),
        }
    }

    #[inline(always)]
    fn allocate_in_a_home(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        let settings = &self.config.settings;
        if !request.is_possible() {
            let is_reported = settings.report_limit && settings.memory_limit != 0;
            return Err(if is_reported { Failure::OverLimit } else { Failure::OutOfMemory });
        }
        caller.is_sample = settings.sample_rate() != 0 && self.slab.takes_sample(caller, request);
        let address = match self.place(caller, request) {
            Err(refusal @ (Failure::OutOfMemory | Failure::OverLimit)) => {
                self.place_after(refusal, caller, request)
            }
            outcome => outcome,
        }?;
        self.tend_idle_after(caller, request, address)
    }

    fn place(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        for home in self.homes() {
            if let Some(address) = home.allocate(caller, request)? {
                return Ok(address);
            }
        }
        Err(Failure::OutOfMemory)
    }

    pub(crate) fn free(&self, caller: &mut Caller, address: usize, claim: Claim) -> Result<(), Violation> {
        match self.wrapper() {
            Some(wrapper) => wrapper.free(caller, address, claim),
            None => self.free_in_its_home(caller, address, claim),
        }
    }

    #[inline(always)]
    fn free_in_its_home(&self, caller: &mut Caller, address: usize, claim: Claim) -> Result<(), Violation> {
        let entry = self.space.map.entry(address);
        route!(self, entry, |home| home.free(caller, entry, address, claim))
            .unwrap_or(Err(Violation::ForeignFree { pointer: address }))?;
        self.modes.after_free()?;
        self.tend_idle()
    }

    /// Resizes a block where it is, or says that it must move. A violation changes nothing.
    pub(crate) fn try_resize(
        &self,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        match self.wrapper() {
            Some(wrapper) => wrapper.try_resize(address, claim, request),
            None => self.resize_in_its_home(address, claim, request),
        }
    }

    #[inline(always)]
    fn resize_in_its_home(
        &self,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        let entry = self.space.map.entry(address);
        let attempt = || {
            route!(self, entry, |home| home.try_resize(entry, address, claim, request))
                .unwrap_or(Err(Violation::ForeignFree { pointer: address }))
        };
        match attempt()? {
            // A move would need room for both blocks.
            Resize::MustMove { old_size }
                if entry.owner() == Owner::Large
                    && self.has_made_room_to_grow(request.size.saturating_sub(old_size))? =>
            {
                attempt()
            }
            outcome => Ok(outcome),
        }
    }

    /// What lies at any address. Takes no lock, and reads metadata only.
    #[inline(always)]
    pub(crate) fn look_up(&self, address: usize) -> Lookup {
        match self.wrapper() {
            Some(wrapper) => wrapper.look_up(address),
            None => self.look_up_in_its_home(address),
        }
    }

    #[inline(always)]
    fn look_up_in_its_home(&self, address: usize) -> Lookup {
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
        let _access = self.wrapper().map(|wrapper| wrapper.open_all());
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
    pub(crate) fn trim(&self, caller: &mut Caller) -> Result<bool, Violation> {
        let _access = self.wrapper().map(|wrapper| wrapper.open_all());
        self.homes().try_fold(false, |any, home| Ok(home.trim(caller)? | any))
    }

    /// Checks every canary, all padding and every freed slot, while other threads go on.
    pub(crate) fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let _access = self.wrapper().map(|wrapper| wrapper.open_all());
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
