//! A view is one mapping, cut into equal spans. Each span is the address of one block at a time.
//!
//! | blocks | the view shows | a span is |
//! | --- | --- | --- |
//! | within a page | a backing, like many other views | a page, of which one slot is the block's |
//! | up to 256 KiB | private memory | a power of two of pages |
//! | larger | private memory between guards | all of it |

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::MOST_SPANS;
use super::backing::SharedPages;
use super::record::{Seal, SpanRecord, State, Status};
use crate::block::{Block, Lookup};
use crate::config::Config;
use crate::home::edges::Edges;
use crate::home::enclosure::Enclosure;
use crate::report::Violation;
use crate::space::{Entry, Owner, Space};
use crate::sys::pages::{Pages, align_down};
use crate::sys::region::Region;

/// The atomics can be read at any time, and the other fields under the trap's lock. All zero bytes
/// are a view that is not in use.
pub(super) struct View {
    /// The complement of the first span's address, so that a scan does not take it for a pointer.
    hidden_first: AtomicUsize,
    stride: AtomicUsize,
    count: AtomicUsize,
    /// The bytes of the mapping before the first span, and in all.
    lead: Cell<usize>,
    len: Cell<usize>,
    /// Nothing for the view of one large block.
    pub(super) class: Cell<Option<u8>>,
    pub(super) backing: Cell<Option<&'static SharedPages>>,
    /// The number of mappings that the kernel needs for the view, at most.
    pub(super) mappings: Cell<usize>,
    /// The next view to fill again in this class, or among the unused ones.
    pub(super) next: Cell<Option<&'static View>>,
    /// The view that was made before this one.
    pub(super) older: Option<&'static View>,
    records: [SpanRecord; MOST_SPANS],
}

impl View {
    pub(super) fn entry(&'static self) -> Entry {
        // SAFETY: this is that owner's record.
        unsafe { Entry::new(Owner::TRAP, core::ptr::from_ref(self) as usize) }
    }

    /// `count` spans, none of them sealed, start at `first`.
    pub(super) fn describe(&self, mapping: Pages, first: usize, stride: usize, count: usize) {
        debug_assert!(count <= MOST_SPANS && mapping.start <= first && first + count * stride <= mapping.end);
        self.hidden_first.store(!first, Relaxed);
        self.stride.store(stride, Relaxed);
        self.count.store(count, Relaxed);
        self.lead.set(first - mapping.start);
        self.len.set(mapping.len());
    }

    pub(super) fn forget(&'static self) {
        for span in self.spans() {
            span.record().clear();
        }
        self.count.store(0, Relaxed);
        self.backing.set(None);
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

    pub(super) fn span(&'static self, index: usize) -> Option<Span> {
        (index < self.count()).then_some(Span { view: self, index })
    }

    pub(super) fn spans(&'static self) -> impl Iterator<Item = Span> {
        (0..self.count()).map(move |index| Span { view: self, index })
    }

    /// Visits each longest run of spans that `seal_of` gives one seal, other than `Open`.
    pub(super) fn sealed_runs(
        &'static self,
        seal_of: impl Fn(Status) -> Seal,
        mut visit: impl FnMut(Seal, Pages, core::ops::Range<usize>),
    ) {
        let mut spans = self.spans().peekable();
        while let Some(first) = spans.next() {
            let (seal, mut last) = (seal_of(first.status()), first);
            while let Some(span) = spans.next_if(|span| seal_of(span.status()) == seal) {
                last = span;
            }
            if seal != Seal::Open {
                visit(seal, Pages { end: last.pages().end, ..first.pages() }, first.index..last.index + 1);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) view: &'static View,
    pub(super) index: usize,
}

impl Span {
    /// The span at or nearest to `address`, if a view owns that. Takes no lock.
    #[inline]
    pub(super) fn find(space: &Space, address: usize) -> Option<Self> {
        let entry = Some(space.map.entry(address)).filter(|entry| entry.owner() == Owner::TRAP)?;
        // SAFETY: only `View::entry` makes such entries, and views live for good.
        let view = unsafe { &*(entry.metadata() as *const View) };
        let index = address.saturating_sub(view.first()).checked_div(view.stride()).unwrap_or(0);
        Some(Self { view, index: index.min(view.count().saturating_sub(1)) })
    }

    pub(super) fn record(self) -> &'static SpanRecord {
        &self.view.records[self.index % MOST_SPANS]
    }

    pub(super) fn status(self) -> Status {
        self.record().status()
    }

    pub(super) fn pages(self) -> Pages {
        let stride = self.view.stride();
        Pages::at(self.view.first() + self.index * stride, stride)
    }

    pub(super) fn block(self, status: Status) -> Block {
        Block { start: self.pages().start + status.offset, size: status.size }
    }

    #[inline]
    pub(super) fn look_up(self) -> Lookup {
        let status = self.status();
        match status.state {
            State::Live => Lookup::Live(self.block(status)),
            State::Freed | State::Forgiven => Lookup::Freed(self.block(status)),
            State::Vacant | State::Damaged => Lookup::Unused,
        }
    }

    /// The slot or the pages that hold `block`, its canary and its padding. The span is open.
    pub(super) fn bytes(self, block: Block, page: usize) -> Region {
        let home = match self.view.backing.get() {
            Some(backing) => Pages::at(align_down(block.start, backing.slot), backing.slot),
            None => Enclosure::padded(block, self.pages(), page).pages,
        };
        debug_assert!(self.status().seal == Seal::Open);
        debug_assert!(self.pages().start <= home.start && home.end <= self.pages().end);
        // SAFETY: these bytes of the span are the block's alone.
        unsafe { Region::new(home.start, home.len()) }
    }

    pub(super) fn edges(self, block: Block, page: usize) -> Edges {
        Edges { bytes: self.bytes(block, page), block, nonce: self.record().nonce() }
    }

    /// Checks a live block's canary and padding, or that a freed block which cannot fault is still zero.
    pub(super) fn check(self, config: &Config) -> Result<(), Violation> {
        let status = self.status();
        let block = self.block(status);
        match (status.state, status.seal) {
            (State::Live, _) => self.edges(block, config.page).check(config),
            (State::Freed, Seal::Open) => match config.first_nonzero(self.bytes(block, config.page)) {
                Some(at) => Err(Violation::WriteAfterFree { block, at }),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }
}
