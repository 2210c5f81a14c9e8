//! One large block's metadata.

use core::cell::Cell;
use core::sync::atomic::AtomicBool;

use super::extent::Extent;
use crate::block::Block;
use crate::home::edges::Edges;
use crate::home::enclosure::Enclosure;
use crate::home::header::Header;
use crate::report::Violation;
use crate::space::{Entry, Linked, Links, Owner, Space};
use crate::sys::guard::Guard;
use crate::sys::os::futex::is_readable;
use crate::sys::pages::{Access, Pages};

/// Makes the rest of a block's first and last page fault, or no longer, where a mode has the means. The second
/// argument is the size of a page. The block is the caller's, and its pages are open.
pub(crate) type Fence = unsafe fn(Block, usize, bool);

/// The cells belong to the thread that has seized the record, by marking its header unused, and at other times
/// to whoever holds the registry's lock. A seized record is on no list.
#[derive(Default)]
pub(super) struct BlockRecord {
    pub(super) header: Header,
    nonce: Cell<u32>,
    pub(super) extent: Cell<Extent>,
    /// The bytes of its warm pages that have memory, but no block.
    pub(super) idle: Cell<usize>,
    /// The system may take that memory.
    pub(super) is_offered: Cell<bool>,
    /// The count of frees from which a warm extent may have a new block.
    pub(super) ready_at: Cell<usize>,
    /// The block has grown by `realloc`.
    pub(super) has_grown: Cell<bool>,
    /// The last `realloc` asked for more, so a move means that the extent is too short.
    pub(super) is_outgrown: Cell<bool>,
    /// The block was asked for with a page's alignment, so the program may have told the kernel about its pages.
    pub(super) may_be_marked: Cell<bool>,
    /// Only a block of the same context may have the warm extent next.
    pub(super) context: Cell<u64>,
    /// For the mode that holds the freed block.
    pub(super) is_found: AtomicBool,
    /// See [`Extent::merge_with_ground`].
    pub(super) is_merged: Cell<bool>,
    links: Links<Self>,
    /// The record that was made before this one.
    pub(super) older: Option<&'static Self>,
}

// SAFETY: see the rule for the cells above.
unsafe impl Sync for BlockRecord {}

impl Linked for BlockRecord {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl BlockRecord {
    pub(super) fn after(older: Option<&'static Self>) -> Self {
        Self { older, ..Self::default() }
    }

    pub(super) fn entry(&'static self) -> Entry {
        // SAFETY: this is that owner's record.
        unsafe { Entry::new(Owner::Large, core::ptr::from_ref(self) as usize) }
    }

    pub(super) fn of(entry: Entry) -> Option<&'static Self> {
        // SAFETY: only `entry` names this owner, and records live for good.
        (entry.owner() == Owner::Large).then(|| unsafe { &*(entry.metadata() as *const Self) })
    }

    pub(super) fn change_extent<R>(&self, change: impl FnOnce(&mut Extent) -> R) -> R {
        let mut extent = self.extent.get();
        let result = change(&mut extent);
        self.extent.set(extent);
        result
    }

    /// Describes a new block or size in a record that is the caller's, and writes the canary.
    pub(super) fn describe(&self, space: &Space, block: Block) {
        let extent = self.extent.get();
        self.header.set_block(block);
        self.nonce.set(space.random().below(1 << 32) as u32);
        self.idle.set(self.idle.get().min(extent.warm.end - extent.open.end));
        self.edges().write_canary(space.config);
    }

    /// Undoes the program's own protection of a seized block's pages, and returns whether that worked.
    pub(super) fn reopen(&self) -> bool {
        // SAFETY: the pages only gain access.
        unsafe { self.extent.get().open.protect(Access::ReadWrite) }.is_ok()
    }

    /// The page that the block shares with its canary, if the program may have told the kernel about it.
    pub(super) fn markable_last_page(&self, page: usize) -> Option<Pages> {
        let end = self.header.block().end();
        Some(Pages::around(end, end, page)).filter(|last| self.may_be_marked.get() && !last.is_empty())
    }

    /// Makes the edges of a block that has just been seized readable.
    pub(super) fn expose_edges(&self, space: &Space, fence: Fence) {
        let last = self.markable_last_page(space.config.page);
        if let Some(last) = last {
            // SAFETY: the page only gains access. One that still has none is gone, as after `MADV_DONTFORK`.
            unsafe {
                let is_open = self.reopen() || last.protect(Access::ReadWrite).is_ok();
                space.guards.remove(last, Guard::Marker);
                if !is_open && !is_readable(last.start) && last.revoke().is_ok() {
                    let _ = last.protect(Access::ReadWrite);
                }
            }
        }
        // SAFETY: the record is seized, and its pages are open.
        unsafe { fence(self.header.block(), space.config.page, false) };
        // Advice such as `MADV_WIPEONFORK` empties whole pages, and so takes the canary with it.
        let rest_of = |last: Pages| self.edges().after().before(last.end - self.header.block().end());
        if last.is_some_and(|last| space.config.first_nonzero(rest_of(last)).is_none()) {
            self.edges().write_canary(space.config);
        }
    }

    pub(super) fn check(&self, space: &Space) -> Result<(), Violation> {
        self.edges().check(space.config)
    }

    /// For a block that is live, or that the caller has seized.
    pub(super) fn edges(&self) -> Edges {
        let enclosure = Enclosure { block: self.header.block(), pages: self.extent.get().open };
        // SAFETY: the open pages stay so while the record has a block.
        unsafe { enclosure.edges(self.nonce.get()) }
    }
}
