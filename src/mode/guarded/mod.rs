//! Guarded samples: a few blocks lie against pages without access, so that a stray read faults too.
//!
//! The idea is GWP-ASan's. One lock covers it all, since each call makes a system call anyway.

mod queue;
mod slot;
mod stock;

use slot::{Slot, usual_align};
use stock::{Site, Stock, Tally};

use crate::block::{Claim, Lookup, Request, Resize};
use crate::home::{Caller, History, Home};
use crate::options::GuardPlace;
use crate::report::{Failure, Violation};
use crate::space::{Entry, Space};
use crate::stats::Stats;
use crate::sys::arch::frame::Frame;
use crate::sys::lock::{Fork, Mutex};
use crate::unwind::Trace;

pub(crate) struct Guarded {
    space: &'static Space,
    stock: Mutex<Stock>,
    tally: &'static Tally,
}

impl Guarded {
    /// The inner `None` is for options that guard nothing, and the outer for lack of memory.
    pub(crate) fn if_wanted(space: &'static Space) -> Option<Option<&'static Self>> {
        if !space.config.settings.guards_samples() {
            return Some(None);
        }
        let tally = &*space.keep(Tally::default())?;
        Some(Some(space.keep(Self { space, stock: Mutex::new(Stock::new(space, tally)?), tally })?))
    }

    #[inline(never)]
    fn allocate_at(&self, request: Request, frame: Frame) -> Result<Option<usize>, Failure> {
        let (ledger, trace) = (&self.space.ledger, Trace::above(frame));
        let (site, mut random) = (Site::of(&trace), self.space.random());
        ledger.charge(request.size)?;
        let mut stock = self.stock.lock();
        let Some(slot) =
            stock.take(site, &mut random, |slot, random| slot.occupy(self.space, request, &trace, random))
        else {
            ledger.refund(request.size);
            return Ok(None);
        };
        ledger.note_peak();
        Ok(Some(slot.header.block().start))
    }

    /// Judges a pointer from the metadata alone. The caller holds the lock.
    fn judge(&self, address: usize, claim: Claim) -> Result<&'static Slot, Violation> {
        let slot = self.slot_at(address).ok_or(Violation::ForeignFree { pointer: address })?;
        let settings = &self.space.config.settings;
        match slot.header.judge(address, claim, settings) {
            // The block may have asked for this alignment, and got less.
            Err(Violation::WrongAlignment { claimed, .. })
                if settings.guard_place == GuardPlace::Tight && claimed <= usual_align(claim.kind()) =>
            {
                Ok(slot)
            }
            verdict => verdict.map(|()| slot),
        }
    }

    /// Looks again, because the slot may have been unmapped while this thread waited for the lock.
    fn slot_at(&self, address: usize) -> Option<&'static Slot> {
        Slot::of(self.space.map.entry(address))
    }

    #[inline(never)]
    fn free_at(&self, address: usize, claim: Claim, frame: Frame) -> Result<(), Violation> {
        let trace = Trace::above(frame);
        let mut stock = self.stock.lock();
        let slot = self.judge(address, claim)?;
        let damage = slot.check(self.space.config).inspect_err(|_| slot.retire());
        self.space.ledger.refund(slot.header.block().size);
        slot.vacate(self.space, &trace);
        stock.put_back(slot);
        damage
    }
}

impl Home for Guarded {
    /// A sample that gets no slot has the default protections.
    #[inline(always)]
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<Option<usize>, Failure> {
        if caller.is_sample && Slot::fits(request, self.space.config) {
            self.allocate_at(request, Frame::here())
        } else {
            Ok(None)
        }
    }

    #[inline(always)]
    fn free(&self, _: &mut Caller, _: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        self.free_at(address, claim, Frame::here())
    }

    /// A guarded block always moves, so that every stale pointer faults.
    fn try_resize(&self, _: Entry, address: usize, claim: Claim, _: Request) -> Result<Resize, Violation> {
        let _stock = self.stock.lock();
        let slot = self.judge(address, claim)?;
        slot.check(self.space.config).map(|()| Resize::MustMove { old_size: slot.header.block().size })
    }

    #[inline]
    fn look_up(&self, entry: Entry, _: usize) -> Lookup {
        Slot::of(entry).map_or(Lookup::Foreign, |slot| slot.header.look_up())
    }

    fn history(&self, address: usize) -> Option<History> {
        self.slot_at(address)?.history()
    }

    fn forgive(&self, address: usize) -> bool {
        let _stock = self.stock.lock();
        self.slot_at(address).is_some_and(|slot| slot.forgive(address, self.space.config.page))
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let slots = self.stock.lock().slots();
        for slot in slots {
            let stock = self.stock.lock();
            let outcome = slot.check(self.space.config);
            drop(stock);
            if let Err(violation) = outcome {
                found(violation);
            }
        }
    }

    fn count(&self, stats: &mut Stats) {
        self.tally.count(stats);
    }

    fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.stock);
    }

    fn give_up_addresses(&self, _: &mut Caller, wanted: usize) -> Result<usize, Violation> {
        Ok(self.stock.lock().unmap_freed(wanted))
    }
}
