//! Large blocks: each has a mapping of its own between guard pages, which faults once it is freed.

mod clear;
mod mapping;
mod place;
mod record;
mod registry;
mod release;
mod resize;
mod stock;

use core::ops::DerefMut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use record::Record;
use registry::Registry;

use super::{Caller, Home};
use crate::block::{Claim, Kind, Lookup, Request, Resize};
use crate::report::{Failure, Violation};
use crate::space::{Entry, Space};
use crate::stats::{Stats, Totals};
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::clock;

pub(crate) struct Large {
    space: &'static Space,
    registry: Mutex<Registry>,
    /// A copy of the registry's newest record, for walks that take no lock.
    newest: AtomicPtr<Record>,
    /// The stock's spare memory after the last free, for readers that take no lock.
    stocked: AtomicUsize,
    /// The second in which the stock was last aged between calls.
    aged_in: AtomicUsize,
}

impl Large {
    pub(crate) fn new(space: &'static Space) -> Self {
        let (stocked, aged_in) = Default::default();
        Self { space, registry: Mutex::default(), newest: AtomicPtr::default(), stocked, aged_in }
    }

    fn lock_aged(&self) -> impl DerefMut<Target = Registry> {
        let mut registry = self.registry.lock();
        registry.stock.age(clock::now_ms().unwrap_or(0));
        registry
    }

    /// Lets the stock fade in a program that has turned to small blocks.
    #[inline]
    pub(crate) fn age(&self) {
        if self.stocked.load(Relaxed) > 0
            && let Some(second) = clock::now_ms().map(|now| now as usize / 1000)
            && self.aged_in.load(Relaxed) != second
        {
            self.aged_in.store(second, Relaxed);
            self.shrink_stock(self.space.config.settings.retain);
        }
    }

    fn new_record(&self) -> Option<&'static Record> {
        let mut registry = self.registry.lock();
        let record = registry.new_record(self.space)?;
        self.newest.store(core::ptr::from_ref(registry.newest?).cast_mut(), Release);
        Some(record)
    }

    fn records(&self) -> impl Iterator<Item = &'static Record> + use<> {
        // SAFETY: the pointer is null, or a record that lives for good.
        core::iter::successors(unsafe { self.newest.load(Acquire).as_ref() }, |record| record.older)
    }

    /// Judges a pointer from the metadata alone, and makes its record the caller's by marking it unused.
    fn seize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Result<(&'static Record, Kind), Violation> {
        let record = Record::of(entry).ok_or(Violation::ForeignFree { pointer: address })?;
        let _registry = self.registry.lock();
        let (kind, block) = (record.header.kind(), record.header.block());
        match kind {
            Some(made) if block.start == address => {
                Violation::check_claim(claim, block, made, &self.space.config.settings)?;
                record.header.mark_unused();
                Ok((record, made))
            }
            None if block.start == address => Err(Violation::DoubleFree { block }),
            _ => Err(Violation::of_bad_pointer(address, record.header.look_up())),
        }
    }

    /// Unmaps a live block's room to grow, and returns its size.
    fn unmap_room(&self, record: &Record) -> usize {
        let _registry = self.registry.lock();
        if record.header.kind().is_none() {
            return 0;
        }
        let mut mapping = record.mapping.get();
        // SAFETY: the lock keeps other threads from seizing the record.
        let room = unsafe { mapping.unmap_beyond(self.space, mapping.open.end) };
        record.mapping.set(mapping);
        record.warm_end.set(record.warm_end.get().min(mapping.all.end));
        room
    }
}

impl Home for Large {
    /// Every mapping is zero, so the request need not ask for that.
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<Option<usize>, Failure> {
        self.space.ledger.charge(request.size)?;
        let address = self.place(request, caller.context);
        match address {
            Some(_) => self.space.ledger.note_peak(),
            None => self.space.ledger.refund(request.size),
        }
        Ok(address)
    }

    /// A damaged block stays mapped and seized for good.
    fn free(&self, _: &mut Caller, entry: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        let (record, _) = self.seize(entry, address, claim)?;
        record.fence_in(self.space, false);
        record.edges().check(self.space.config)?;
        self.space.ledger.refund(record.header.block().size);
        self.release(record, claim.is_moving() && record.is_outgrown.get());
        Ok(())
    }

    fn try_resize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        let (record, made) = self.seize(entry, address, claim)?;
        record.is_outgrown.set(request.size > record.header.block().size);
        record.fence_in(self.space, false);
        let outcome = self.resize(record, request);
        record.fence_in(self.space, true);
        record.header.mark_live(if outcome == Ok(Resize::Done) { request.kind() } else { made });
        outcome
    }

    #[inline]
    fn look_up(&self, entry: Entry, _: usize) -> Lookup {
        Record::of(entry).map_or(Lookup::Foreign, |record| record.header.look_up())
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        for record in self.records() {
            let registry = self.registry.lock();
            let damage = record.header.kind().and_then(|_| record.edges().check(self.space.config).err());
            drop(registry);
            if let Some(violation) = damage {
                found(violation);
            }
        }
    }

    fn count(&self, stats: &mut Stats) {
        for record in self.records().filter(|record| record.header.kind().is_some()) {
            stats.large_blocks += 1;
            stats.large_bytes += record.header.block().size;
        }
        stats.add_live(stats.large_blocks, stats.large_bytes);
    }

    fn hold_locks(&self, fork: Fork) {
        fork.hold(&self.registry);
    }

    fn add_uncharged(&self, totals: &mut Totals) {
        totals.idle += self.stocked.load(Relaxed);
    }

    fn trim(&self, _: &mut Caller) -> Result<bool, Violation> {
        let had_any = self.stocked.load(Relaxed) > 0;
        self.shrink_stock(0);
        Ok(had_any)
    }

    /// The oldest part of the quarantine goes first, and then the room that live blocks have to grow.
    fn give_up_addresses(&self, _: &mut Caller, wanted: usize) -> Result<usize, Violation> {
        self.shrink_stock(0);
        let evicted = core::iter::from_fn(|| self.evict_from_quarantine(0));
        let mut given = 0;
        for len in evicted.chain(self.records().map(|record| self.unmap_room(record))) {
            given += len;
            if given >= wanted {
                break;
            }
        }
        Ok(given)
    }
}
