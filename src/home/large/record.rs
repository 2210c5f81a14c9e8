//! One large block's metadata, and the checks on the bytes around it.
//!
//! ```text
//! | unused | guard | zeroes | block | canary | zeroes | guard | room to grow |
//! ```

use core::cell::Cell;

use crate::block::Block;
use crate::config::Config;
use crate::home::edges::Edges;
use crate::home::header::Header;
use crate::secret::Canary;
use crate::sys::guard::Guard;
use crate::sys::pages::Pages;
use crate::sys::region::Region;

/// The cells belong to the thread that marked the header unused, and at other times to whoever holds the
/// registry's lock.
#[derive(Default)]
pub(super) struct Record {
    pub(super) header: Header,
    nonce: Cell<u32>,
    pub(super) mapping: Cell<Pages>,
    pub(super) guards: Cell<[Guard; 2]>,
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

    /// Describes a new block in a record that is the caller's, and writes its canary.
    ///
    /// # Safety
    /// [`pages_of`] the block are mapped, and stay so until the record describes another.
    pub(super) unsafe fn describe(&self, config: &Config, block: Block, nonce: u32) {
        self.header.set_block(block);
        self.nonce.set(nonce);
        self.edges(config).write_canary(config);
    }

    /// For a block that is live, or that the caller has seized.
    pub(super) fn edges(&self, config: &Config) -> Edges {
        let block = self.header.block();
        let pages = pages_of(block, config.page);
        // SAFETY: `describe` was promised these pages.
        Edges { bytes: unsafe { Region::new(pages.start, pages.len()) }, block, nonce: self.nonce.get() }
    }
}

/// The pages that a block and its canary touch.
pub(super) fn pages_of(block: Block, page: usize) -> Pages {
    Pages::around(block.start, block.end() + Canary::LEN, page)
}
