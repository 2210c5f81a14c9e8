//! Joins the modes to the heap. `global/modes.rs` joins them to the entrances, and no other file of the core names one.
//!
//! A mode is a home that is offered each request first, a policy of the slab, or a wrapper around all the homes.

use core::sync::atomic::AtomicUsize;

use super::Heap;
use crate::block::{Claim, Lookup, Request, Resize};
use crate::home::large::{Fence, Large};
use crate::home::slab::{Cache, Slab};
use crate::home::{Caller, Home};
#[cfg(not(ravelin_without = "fuzz"))]
use crate::mode::fuzz::Fuzz;
use crate::mode::guarded::Guarded;
#[cfg(not(ravelin_without = "sweep"))]
use crate::mode::sweep::Sweep;
use crate::mode::tagging::{self, Tagged, Untagged};
#[cfg(not(ravelin_without = "trap"))]
use crate::mode::trap::Trap;
#[cfg(not(ravelin_without = "typed"))]
use crate::mode::typed::Typed;
use crate::options::{Profile, Tagging};
use crate::report::{Failure, Target, Violation};
use crate::space::{Owner, Space};
use crate::sys::arch::Native;

pub(super) const FENCE: Fence = tagging::fence_in;

pub(crate) struct Modes {
    /// With `guard_sample`.
    guarded: Option<&'static Guarded>,
    /// Under `profile=trap`, or with `trap_sample`.
    #[cfg(not(ravelin_without = "trap"))]
    trap: Option<&'static Trap>,
    /// Under `profile=fuzz`, where all blocks come from.
    #[cfg(not(ravelin_without = "fuzz"))]
    pub(crate) fuzz: Option<&'static Fuzz>,
    /// Under `profile=typed`, the slab's policy.
    #[cfg(not(ravelin_without = "typed"))]
    pub(crate) typed: Option<&'static Typed>,
    /// With `sweep_at`, the slab's policy.
    #[cfg(not(ravelin_without = "sweep"))]
    pub(crate) sweep: Option<&'static Sweep>,
    quick_way: Option<Native>,
}

impl Modes {
    pub(super) fn new(space: &'static Space, _slab: &mut Slab, _large: &'static Large) -> Option<Self> {
        let settings = &space.config.settings;
        let sees_every_call =
            matches!(settings.profile, Profile::Trap | Profile::Fuzz) || settings.tagging != Tagging::Off;
        Some(Self {
            guarded: Guarded::if_wanted(space)?,
            #[cfg(not(ravelin_without = "trap"))]
            trap: Trap::if_wanted(space)?,
            #[cfg(not(ravelin_without = "fuzz"))]
            fuzz: Fuzz::if_wanted(space)?,
            #[cfg(not(ravelin_without = "typed"))]
            typed: Typed::if_wanted(_slab.caches)?.inspect(|&typed| _slab.policy = typed),
            #[cfg(not(ravelin_without = "sweep"))]
            sweep: Sweep::if_wanted(_slab.caches, _large)?.inspect(|&sweep| _slab.policy = sweep),
            quick_way: space.config.cpu.native().filter(|_| !sees_every_call),
        })
    }

    /// The instructions for the quick way, if a call may try that before it comes to the heap.
    #[inline(always)]
    pub(crate) fn quick_way(&self) -> Option<Native> {
        self.quick_way
    }

    /// For the end of a slow free, with no lock held.
    #[inline(always)]
    pub(super) fn after_free(&self) -> Result<(), Violation> {
        #[cfg(not(ravelin_without = "sweep"))]
        if let Some(sweep) = self.sweep {
            return sweep.sweep_if_due();
        }
        Ok(())
    }

    /// Before the system's refusal of so many bytes is final: lets go of freed memory that need wait no longer.
    /// Returns whether to try again.
    pub(super) fn make_room(
        &self,
        _bytes: usize,
        _could_fit: impl FnOnce() -> bool,
    ) -> Result<bool, Violation> {
        #[cfg(not(ravelin_without = "sweep"))]
        if let Some(sweep) = self.sweep.filter(|_| _could_fit()) {
            return sweep.make_room(_bytes).map(|()| true);
        }
        Ok(false)
    }

    /// The same for a refusal by `memory_limit`.
    pub(super) fn make_room_under_limit(&self, _bytes: usize) -> Result<bool, Violation> {
        #[cfg(not(ravelin_without = "sweep"))]
        if let Some(sweep) = self.sweep {
            return sweep.make_room_under_limit(_bytes);
        }
        Ok(false)
    }

    /// At a real limit on address space: lets go of some of the rest too. Returns whether to try again.
    pub(super) fn give_up_waiting(&self) -> bool {
        #[cfg(not(ravelin_without = "sweep"))]
        if let Some(sweep) = self.sweep {
            return sweep.give_up();
        }
        false
    }

    /// The figures that `ravelin status` reads from outside.
    pub(crate) fn counters(&self) -> impl Iterator<Item = (&'static str, &AtomicUsize)> {
        #[cfg(not(ravelin_without = "sweep"))]
        return self.sweep.into_iter().flat_map(Sweep::counters);
        #[cfg(ravelin_without = "sweep")]
        core::iter::empty()
    }

    /// The seed that a report must give, if a mode needs it to make the same choices again.
    pub(crate) fn seed_for_replay(&self) -> Option<u64> {
        #[cfg(not(ravelin_without = "fuzz"))]
        if let Some(fuzz) = self.fuzz {
            return Some(fuzz.seed);
        }
        None
    }

    /// In the order in which they are offered a request and in which their locks nest.
    pub(super) fn homes(&self) -> impl DoubleEndedIterator<Item = &dyn Home> {
        let homes = [
            #[cfg(not(ravelin_without = "sweep"))]
            self.sweep.map(|sweep| sweep as &dyn Home),
            #[cfg(not(ravelin_without = "fuzz"))]
            self.fuzz.map(|fuzz| fuzz as &dyn Home),
            self.guarded.map(|guarded| guarded as &dyn Home),
            #[cfg(not(ravelin_without = "trap"))]
            self.trap.map(|trap| trap as &dyn Home),
        ];
        homes.into_iter().flatten()
    }

    #[inline(always)]
    pub(super) fn home_of(&self, owner: Owner) -> Option<&dyn Home> {
        Some(match owner {
            Owner::GUARDED => self.guarded?,
            #[cfg(not(ravelin_without = "trap"))]
            Owner::TRAP => self.trap?,
            #[cfg(not(ravelin_without = "fuzz"))]
            Owner::FUZZ => self.fuzz?,
            _ => return None,
        })
    }
}

impl Heap {
    /// Whether calls need not pass `global/modes.rs`. It implies that the CPU has the instructions of the quick way.
    pub(crate) fn allows_direct_calls(&self) -> bool {
        let settings = &self.config.settings;
        let is_wrapped = settings.profile == Profile::Typed
            || settings.sweep_at != 0
            || settings.heap_sample != 0
            || settings.buckets > 1;
        self.modes.quick_way.is_some() && !is_wrapped
    }

    /// The cache for the calling thread, whose word of storage leads to none. May call `calloc`.
    pub(crate) fn cache_for_this_thread(&self, _is_allocating: bool) -> Option<Cache> {
        #[cfg(not(ravelin_without = "typed"))]
        if let Some(typed) = self.modes.typed {
            return typed.cache_for_this_thread(_is_allocating);
        }
        self.slab.caches.for_new_thread()
    }

    /// What stands between the program and all the homes, if anything does.
    #[inline(always)]
    pub(super) fn wrapper(&self) -> Option<Tagged<'_, Self>> {
        Tagged::if_on(self, self.space)
    }

    /// What a pointer with the wrong tag was meant for. Nothing if it points outside the heap. Takes no lock.
    pub(crate) fn target_of_wrong_tag(&self, pointer: usize) -> Option<Target> {
        self.wrapper()?.target_of_wrong_tag(pointer)
    }
}

impl Untagged for Heap {
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        self.allocate_in_a_home(caller, request)
    }

    fn free(&self, caller: &mut Caller, address: usize, claim: Claim) -> Result<(), Violation> {
        self.free_in_its_home(caller, address, claim)
    }

    fn try_resize(&self, address: usize, claim: Claim, request: Request) -> Result<Resize, Violation> {
        self.resize_in_its_home(address, claim, request)
    }

    fn look_up(&self, address: usize) -> Lookup {
        self.look_up_in_its_home(address)
    }
}
