//! One large block's metadata.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::mapping::Mapping;
use crate::block::Block;
use crate::home::edges::Edges;
use crate::home::header::Header;
use crate::space::{Entry, Owner, Space};
use crate::sys::arch::tags::{self, SPAN, Tag};
use crate::sys::os::tagging;
use crate::sys::pages::{Pages, align_down, align_up};
use crate::sys::region::Region;

/// No pointer has this memory tag.
const BESIDE_BLOCK: Tag = 15;

/// The cells belong to the thread that marked the header unused, and at other times to whoever holds the
/// registry's lock.
#[derive(Default)]
pub(super) struct Record {
    pub(super) header: Header,
    nonce: Cell<u32>,
    pub(super) mapping: Cell<Mapping>,
    /// Below this address the pages may have memory from earlier blocks.
    pub(super) warm_end: Cell<usize>,
    /// The bytes of such memory that no live block uses.
    pub(super) spare: AtomicUsize,
    /// The system may take that memory.
    pub(super) is_offered: AtomicBool,
    /// The block has grown by `realloc`.
    pub(super) has_grown: Cell<bool>,
    /// The last `realloc` asked for more, so a move means that the mapping is too short.
    pub(super) is_outgrown: Cell<bool>,
    pub(super) has_huge_pages: Cell<bool>,
    /// Only a block of the same context may have the mapping next.
    pub(super) context: Cell<u64>,
    /// The next record in the quarantine, or among the unused ones.
    pub(super) next: Cell<Option<&'static Record>>,
    /// The record that was made before this one.
    pub(super) older: Option<&'static Record>,
}

// SAFETY: see the rule for the cells above.
unsafe impl Sync for Record {}

impl Record {
    pub(super) fn after(older: Option<&'static Self>) -> Self {
        Self { older, ..Self::default() }
    }

    pub(super) fn entry(&'static self) -> Entry {
        Entry::new(Owner::Large, core::ptr::from_ref(self) as usize)
    }

    pub(super) fn of(entry: Entry) -> Option<&'static Self> {
        // SAFETY: only `entry` names this owner, and records live for good.
        (entry.owner() == Owner::Large).then(|| unsafe { &*(entry.metadata() as *const Self) })
    }

    /// Describes a new block or size in a record that is the caller's, and writes the canary.
    pub(super) fn describe(&self, space: &Space, block: Block) {
        self.header.set_block(block);
        self.nonce.set(space.random().below(1 << 32) as u32);
        self.spare.store(self.warm_end.get().saturating_sub(self.mapping.get().open.end), Relaxed);
        self.edges().write_canary(space.config);
    }

    /// Under `tagging`, makes the rest of the block's first and last page fault, or not. The record is the caller's.
    pub(super) fn fence_in(&self, space: &Space, is_fenced: bool) {
        if tagging::is_on() {
            let (block, page) = (self.header.block(), space.config.page);
            let (end, tag) = (align_up(block.end(), SPAN), if is_fenced { BESIDE_BLOCK } else { 0 });
            // SAFETY: a page that holds a byte of the block is open, and is that block's.
            unsafe {
                tags::set(align_down(block.start, page), block.start, tag);
                tags::set(end, align_up(end, page), tag);
            }
        }
    }

    /// The pages that may have memory, but no block.
    pub(super) fn spare_pages(&self) -> Pages {
        let mapping = self.mapping.get();
        let start = if self.header.kind().is_some() { mapping.open.end } else { mapping.all.start };
        Pages { start, end: mapping.reach }
    }

    /// For a block that is live, or that the caller has seized.
    pub(super) fn edges(&self) -> Edges {
        let (block, open) = (self.header.block(), self.mapping.get().open);
        debug_assert!(open.start <= block.start && block.end() < open.end);
        // SAFETY: the open pages stay so while the record has a block.
        Edges { bytes: unsafe { Region::new(open.start, open.len()) }, block, nonce: self.nonce.get() }
    }
}
