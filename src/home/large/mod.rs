//! Large blocks: each has a mapping of its own between guard pages, which faults once it is freed.

mod record;
mod registry;
mod resize;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use record::{Record, pages_of};
use registry::Registry;

use super::{Caller, Home};
use crate::block::{Block, Claim, Kind, Lookup, Request, Resize};
use crate::report::{Failure, Violation};
use crate::secret::Canary;
use crate::space::{Entry, GRANULE, Owner, Space};
use crate::stats::Stats;
use crate::sys::arch::Cpu;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::pages::{HUGE_PAGE, Hint, Pages, align_down, align_up};
use crate::sys::region::Region;

/// Bounds on the address space that is spent on giving a strictly aligned block a random place.
const PLAY_PER_BYTE: usize = 4;
const LEAST_PLAY: usize = 1 << 20;
const MOST_PLAY: usize = 16 << 20;

pub(crate) struct Large {
    space: &'static Space,
    registry: Mutex<Registry>,
    /// A copy of the registry's newest record, for walks that take no lock.
    newest: AtomicPtr<Record>,
}

impl Large {
    pub(crate) fn new(space: &'static Space) -> Self {
        Self { space, registry: Mutex::default(), newest: AtomicPtr::default() }
    }

    fn new_record(&self) -> Option<&'static Record> {
        let mut registry = self.registry.lock();
        let record = registry.new_record(self.space)?;
        self.newest.store(core::ptr::from_ref(registry.newest?).cast_mut(), Release);
        Some(record)
    }

    fn place(&self, record: &'static Record, request: Request) -> Option<usize> {
        let (space, config) = (self.space, self.space.config);
        let (page, align, mut random) = (config.page, request.align(), space.random());
        let play = (PLAY_PER_BYTE * request.size).clamp(LEAST_PLAY, MOST_PLAY);
        let places = (1 << config.settings.entropy).max(page / align).min(play / align);
        let (lead, shift) = (page.max(align), random.below(places) * align);
        let map = |before: usize, after: usize| {
            let len = align_up(before + request.size + Canary::LEN, page) + page + after;
            space.map_pages(align_up(len, GRANULE), align.max(GRANULE))
        };
        // Programs count on the untouched parts of zeroed blocks taking no memory.
        let huge = config.wants_huge_pages() && !request.is_zeroed() && request.size >= HUGE_PAGE;
        let extra = if huge { HUGE_PAGE } else { 0 } + request.room_to_grow();
        let (mapping, offset) = match map(lead + shift, extra) {
            Some(mapping) if huge => {
                mapping.hint(Hint::Huge);
                // Ending just past a huge page leaves the small ones at the front, where partial use falls.
                let last_page = align_down(mapping.start + lead + request.size, page);
                (mapping, lead + align_down(align_up(last_page, HUGE_PAGE) - last_page, align) + shift)
            }
            Some(mapping) => (mapping, lead + shift),
            // Short of address space, the block keeps only the play within its first page.
            None => (map(lead + shift % page, 0)?, lead + shift % page),
        };

        let block = Block { start: mapping.start + offset, size: request.size };
        let pages = pages_of(block, page);
        record.mapping.set(mapping);
        // SAFETY: the block's pages and the one on each side are part of the new mapping.
        unsafe {
            record
                .guards
                .set([pages.start - page, pages.end].map(|at| space.guards.install(Pages::at(at, page))));
            record.describe(config, block, random.below(1 << 32) as u32);
        }
        record.header.mark_live(request.kind());
        space.map.assign(mapping, Entry::new(Owner::Large, record as *const Record as usize));
        Some(block.start)
    }

    fn record_of(entry: Entry) -> &'static Record {
        // SAFETY: only `place` makes owners of this class, and records live for good.
        unsafe { &*(entry.metadata() as *const Record) }
    }

    /// Judges a pointer from the metadata alone, and makes its record busy.
    fn seize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Result<(&'static Record, Kind), Violation> {
        let record = Self::record_of(entry);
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

    fn shrink_quarantine(&self, bytes: usize) {
        let evict = || self.registry.lock().evict_above(bytes);
        while let Some(record) = evict() {
            self.dispose(record);
        }
    }

    fn dispose(&self, record: &'static Record) {
        // SAFETY: the block is freed, and the mapping was its alone.
        unsafe { self.space.unmap_pages(record.mapping.get()) };
        for guard in record.guards.take() {
            self.space.guards.forget(guard);
        }
        self.registry.lock().recycle(record);
    }

    /// Zeroes bytes of the caller's, giving whole pages back where the kernel lets it.
    fn clear(&self, bytes: Region) {
        let (config, end) = (self.space.config, bytes.start() + bytes.len());
        let pages = Pages::within(bytes.start(), end, config.page);
        // SAFETY: the pages lie in the region.
        if !pages.is_empty() && unsafe { pages.purge() }.is_ok() {
            config.cpu.wipe(bytes.before(pages.start - bytes.start()));
            config.cpu.wipe(bytes.from(pages.end - bytes.start()));
        } else {
            config.cpu.wipe(bytes);
        }
    }

    fn records(&self) -> impl Iterator<Item = &'static Record> + use<> {
        // SAFETY: the pointer is null, or a record that lives for good.
        core::iter::successors(unsafe { self.newest.load(Acquire).as_ref() }, |record| record.older)
    }
}

impl Home for Large {
    /// Fresh pages are zero, so the request need not ask for that.
    fn allocate(&self, _: &mut Caller<'_>, request: Request) -> Result<Option<usize>, Failure> {
        self.space.ledger.charge(request.size)?;
        let address = self.new_record().and_then(|record| {
            let address = self.place(record, request);
            if address.is_none() {
                self.registry.lock().recycle(record);
            }
            address
        });
        match address {
            Some(_) => self.space.ledger.note_peak(),
            None => self.space.ledger.refund(request.size),
        }
        Ok(address)
    }

    /// A damaged block stays mapped and busy for good.
    fn free(&self, _: &mut Caller<'_>, entry: Entry, address: usize, claim: Claim) -> Result<(), Violation> {
        let (space, (record, _)) = (self.space, self.seize(entry, address, claim)?);
        record.edges(space.config).check(space.config)?;
        space.ledger.refund(record.header.block().size);
        let (mapping, limit) = (record.mapping.get(), space.config.settings.quarantine);
        if mapping.len() > limit {
            self.dispose(record);
            return Ok(());
        }
        // SAFETY: the block is freed, and the mapping was its alone.
        if unsafe { mapping.revoke() }.is_ok() {
            for guard in record.guards.take() {
                space.guards.forget(guard);
            }
        } else {
            space.guards.count_skipped();
            self.clear(record.edges(space.config).bytes);
        }
        record.header.mark_freed();
        self.registry.lock().quarantine(record);
        self.shrink_quarantine(limit);
        Ok(())
    }

    fn try_resize(
        &self,
        entry: Entry,
        address: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        self.resize(self.seize(entry, address, claim)?, request)
    }

    #[inline]
    fn look_up(&self, entry: Entry, _: usize) -> Lookup {
        Self::record_of(entry).header.look_up()
    }

    fn verify(&self, found: &mut dyn FnMut(Violation)) {
        let config = self.space.config;
        for record in self.records() {
            let registry = self.registry.lock();
            let damage = record.header.kind().and_then(|_| record.edges(config).check(config).err());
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

    fn give_up_addresses(&self, _: &mut Caller<'_>) -> Result<(), Violation> {
        self.shrink_quarantine(0);
        Ok(())
    }
}
