//! Large blocks: each has an extent of its own between guard pages, which faults once it is freed.

mod aside;
mod churn;
mod clear;
mod delay;
mod extent;
mod place;
mod record;
mod registry;
mod resize;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{self, Acquire};

use aside::Aside;
pub(crate) use aside::Held;
use record::BlockRecord;
pub(crate) use record::Fence;
use registry::Registry;

use super::{Caller, Home};
use crate::block::{Claim, Kind, Lookup, Request, Resize};
use crate::report::{Failure, Violation};
use crate::space::{Entry, Release, Space};
use crate::stats::Stats;
use crate::sys::lock::{Fork, Mutex};

pub(crate) struct Large {
    space: &'static Space,
    fence: Fence,
    registry: Mutex<Registry>,
    /// The newest record that has had a block, or a newer one, for walks that take no lock.
    newest: AtomicPtr<BlockRecord>,
    pub(crate) aside: Aside,
}

impl Large {
    pub(crate) fn new(space: &'static Space, fence: Fence) -> Self {
        let (newest, aside) = Default::default();
        Self { space, fence, registry: Mutex::new(Registry::new(space)), newest, aside }
    }

    /// This home's share of the idle bytes.
    pub(crate) fn idle(&self) -> usize {
        self.registry.lock().idle
    }

    /// Gives up idle memory, and returns how many of the bytes it did not have.
    pub(crate) fn release(&self, due: usize, how: Release) -> usize {
        if due == 0 { 0 } else { self.registry.lock().release(due, how) }
    }

    fn new_record(&self) -> Option<&'static BlockRecord> {
        let mut registry = self.registry.lock();
        let record = registry.new_record()?;
        self.newest.store(core::ptr::from_ref(registry.newest?).cast_mut(), Ordering::Release);
        Some(record)
    }

    fn records(&self) -> impl Iterator<Item = &'static BlockRecord> + use<> {
        // SAFETY: the pointer is null, or a record that lives for good.
        core::iter::successors(unsafe { self.newest.load(Acquire).as_ref() }, |record| record.older)
    }

    /// Judges a pointer from the metadata alone, and makes its record the caller's.
    fn seize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Result<(&'static BlockRecord, Kind), Violation> {
        let record = BlockRecord::of(entry).ok_or(Violation::ForeignFree { pointer: address })?;
        let mut registry = self.registry.lock();
        let (kind, block) = (record.header.kind(), record.header.block());
        match kind {
            Some(made) if block.start == address => {
                Violation::check_claim(claim, block, made, &self.space.config.settings)?;
                record.header.mark_unused();
                registry.unlist(record);
                drop(registry);
                record.expose_edges(self.space, self.fence);
                Ok((record, made))
            }
            None if block.start == address => Err(Violation::DoubleFree { block }),
            _ => Err(Violation::of_bad_pointer(address, record.header.look_up())),
        }
    }

    /// Hands the block of a seized record to the program.
    fn publish(&self, record: &'static BlockRecord, kind: Kind) {
        // SAFETY: the record is seized, and its pages are open.
        unsafe { (self.fence)(record.header.block(), self.space.config.page, true) };
        if record.idle.get() == 0 {
            return record.header.mark_live(kind);
        }
        let mut registry = self.registry.lock();
        record.header.mark_live(kind);
        registry.list(record);
    }
}

impl Home for Large {
    /// Every extent is zero, so the request need not ask for that.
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
        record.check(self.space)?;
        self.space.ledger.refund(record.header.block().size);
        let freed = self.close(record, claim.is_moving() && record.is_outgrown.get());
        let registry = &mut self.registry.lock();
        if registry.sets_aside {
            self.set_aside(registry, freed)
        } else {
            self.delay(registry, freed)
        }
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
        let outcome = self.resize(record, request);
        self.publish(record, if outcome == Ok(Resize::Done) { request.kind() } else { made });
        outcome
    }

    #[inline]
    fn look_up(&self, entry: Entry, _: usize) -> Lookup {
        BlockRecord::of(entry).map_or(Lookup::Foreign, |record| record.header.look_up())
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        for record in self.records() {
            let registry = self.registry.lock();
            let is_readable =
                record.header.kind().is_some() && record.markable_last_page(self.space.config.page).is_none();
            let damage = is_readable.then(|| record.check(self.space).err()).flatten();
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

    fn trim(&self, _: &mut Caller) -> Result<bool, Violation> {
        let mut registry = self.registry.lock();
        let had_any = registry.idle > 0;
        registry.release(usize::MAX, Release::Purge);
        registry.given_back = 0;
        Ok(had_any)
    }

    /// Vacant ranges go first, then the oldest part of the quarantine, and then live blocks' room to grow.
    fn give_up_addresses(&self, _: &mut Caller, wanted: usize) -> Result<usize, Violation> {
        let (before, mut records, mut registry) = (self.space.mapped(), self.records(), self.registry.lock());
        let given = || before.saturating_sub(self.space.mapped());
        registry.release(usize::MAX, Release::Purge);
        while given() < wanted {
            if !self.space.unmap_vacancy() && !registry.end_oldest_quarantine() {
                let Some(live) = records.find(|record| record.header.kind().is_some()) else { break };
                // What a block has given up by shrinking must wait for a mode as long as the block does.
                let extent = live.extent.get();
                let end = if registry.sets_aside { extent.reach } else { extent.open.end };
                registry.give_up_room(live, end);
            }
        }
        Ok(given())
    }
}
