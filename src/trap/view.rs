//! A view is one mapping, cut into equal cells. Each cell is the address of one block at a time.
//!
//! | blocks | the view shows | a cell is |
//! | --- | --- | --- |
//! | within a page | a slab, like many other views | a page, of which one slot is the block's |
//! | up to 256 KiB | private memory | a power of two of pages |
//! | larger | private memory between guards | all of it |

use core::cell::Cell as Field;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::record::{Facts, Record, Seal, State};
use super::slab::Slab;
use crate::block::{Block, Sighting};
use crate::config::{ClassId, Config};
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::{Owner, Space};
use crate::sys::cpu::Cpu;
use crate::sys::pages::{Pages, align_down};
use crate::sys::region::Region;

pub(super) const MOST_CELLS: usize = 512;

/// The atomics can be read at any time, and the other fields under the trap's lock. All zero bytes
/// are a view that is not in use.
pub(super) struct View {
    /// The complement of the first cell's address, so that a scan does not take it for a pointer.
    hidden_first: AtomicUsize,
    stride: AtomicUsize,
    count: AtomicUsize,
    /// The bytes of the mapping before the first cell, and in all.
    lead: Field<usize>,
    len: Field<usize>,
    /// Nothing for the view of one large block.
    pub(super) lane: Field<Option<u8>>,
    pub(super) slab: Field<Option<&'static Slab>>,
    /// The number of mappings that the kernel needs for the view, at most.
    pub(super) mappings: Field<usize>,
    /// The next view to fill again in this lane, or among the unused ones.
    pub(super) next: Field<Option<&'static View>>,
    /// The view that was made before this one.
    pub(super) older: Option<&'static View>,
    records: [Record; MOST_CELLS],
}

impl View {
    pub(super) fn owner(&'static self) -> Owner {
        Owner::new(ClassId::TRAP, core::ptr::from_ref(self) as usize)
    }

    /// `count` cells, none of them sealed, start at `first`.
    pub(super) fn describe(&self, mapping: Pages, first: usize, stride: usize, count: usize) {
        self.hidden_first.store(!first, Relaxed);
        self.stride.store(stride, Relaxed);
        self.count.store(count, Relaxed);
        self.lead.set(first - mapping.start);
        self.len.set(mapping.len());
    }

    pub(super) fn forget(&'static self) {
        self.cells().for_each(|cell| cell.record().clear());
        self.count.store(0, Relaxed);
        self.slab.set(None);
    }

    fn first(&self) -> usize {
        !self.hidden_first.load(Relaxed)
    }

    pub(super) fn stride(&self) -> usize {
        self.stride.load(Relaxed)
    }

    /// Zero for a view that is not in use.
    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub(super) fn mapping(&self) -> Pages {
        Pages::at(self.first() - self.lead.get(), self.len.get())
    }

    pub(super) fn cell(&'static self, index: usize) -> Option<Cell> {
        (index < self.count()).then_some(Cell { view: self, index })
    }

    pub(super) fn cells(&'static self) -> impl Iterator<Item = Cell> {
        (0..self.count()).map(move |index| Cell { view: self, index })
    }

    /// Visits each longest run of cells that `seal_of` gives one seal, other than `Open`.
    pub(super) fn sealed_runs(
        &'static self,
        seal_of: impl Fn(Facts) -> Seal,
        mut visit: impl FnMut(Seal, Pages, core::ops::Range<usize>),
    ) {
        let mut cells = self.cells().peekable();
        while let Some(first) = cells.next() {
            let (seal, mut last) = (seal_of(first.facts()), first);
            while let Some(cell) = cells.next_if(|cell| seal_of(cell.facts()) == seal) {
                last = cell;
            }
            if seal != Seal::Open {
                visit(seal, Pages { end: last.pages().end, ..first.pages() }, first.index..last.index + 1);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) view: &'static View,
    pub(super) index: usize,
}

impl Cell {
    /// The cell at or nearest to `address`, whose owner's class is `TRAP`. Takes no lock.
    #[inline]
    pub(super) fn at(owner: Owner, address: usize) -> Self {
        // SAFETY: only `View::owner` makes owners of this class, and views live for good.
        let view = unsafe { &*(owner.metadata() as *const View) };
        let index = address.saturating_sub(view.first()).checked_div(view.stride()).unwrap_or(0);
        Self { view, index: index.min(view.count().saturating_sub(1)) }
    }

    #[inline]
    pub(super) fn find(space: &Space, address: usize) -> Option<Self> {
        let owner = space.map.owner(address);
        (owner.class() == ClassId::TRAP).then(|| Self::at(owner, address))
    }

    pub(super) fn record(self) -> &'static Record {
        &self.view.records[self.index % MOST_CELLS]
    }

    pub(super) fn facts(self) -> Facts {
        self.record().facts()
    }

    pub(super) fn pages(self) -> Pages {
        let stride = self.view.stride();
        Pages::at(self.view.first() + self.index * stride, stride)
    }

    pub(super) fn block(self, facts: Facts) -> Block {
        Block { start: self.pages().start + facts.offset, size: facts.size }
    }

    #[inline]
    pub(super) fn sight(self) -> Sighting {
        let facts = self.facts();
        match facts.state {
            State::Live => Sighting::Live(self.block(facts)),
            State::Freed | State::Forgiven => Sighting::Freed(self.block(facts)),
            State::Vacant | State::Damaged => Sighting::Unused,
        }
    }

    /// The slot or the pages that hold `block`, its canary and its padding. The cell is open.
    pub(super) fn home(self, block: Block, page: usize) -> Region {
        let home = match self.view.slab.get() {
            Some(slab) => Pages::at(align_down(block.start, slab.slot), slab.slot),
            None => Pages::around(block.start, block.end() + Canary::LEN, page),
        };
        // SAFETY: these bytes of the cell are the block's alone.
        unsafe { Region::new(home.start, home.len()) }
    }

    pub(super) fn canary(self, config: &Config, block: Block) -> Canary {
        // Addresses and sizes leave their top sixteen bits to the nonce.
        let [high, low] =
            [self.record().nonce() >> 16, self.record().nonce()].map(|half| u64::from(half) << 48);
        Canary::from_tag(config.mac.tag(config.cpu, [block.start as u64 | low, block.size as u64 | high]))
    }

    /// Checks a live block's canary and padding, or that a freed block which cannot fault is still zero.
    pub(super) fn check(self, config: &Config) -> Result<(), Violation> {
        let facts = self.facts();
        let block = self.block(facts);
        let damage = match (facts.state, facts.seal) {
            (State::Live, _) if config.settings.canary => {
                let home = self.home(block, config.page);
                let offset = block.start - home.start();
                // SAFETY: the canary is in the block's home.
                let in_canary = unsafe { self.canary(config, block).first_change(block.end()) };
                first_change(config, home.before(offset))
                    .or(in_canary.map(|index| block.end() + index))
                    .or_else(|| first_change(config, home.from(offset + block.size + Canary::LEN)))
                    .map(|at| Violation::of_damage_near(block, at))
            }
            (State::Freed, Seal::Open) => first_change(config, self.home(block, config.page))
                .map(|at| Violation::WriteAfterFree { block, at }),
            _ => None,
        };
        damage.map_or(Ok(()), Err)
    }
}

/// The address of the first byte that is not zero.
pub(super) fn first_change(config: &Config, bytes: Region) -> Option<usize> {
    if config.cpu.is_zero(bytes) { None } else { bytes.first_nonzero() }
}
