//! One large block's metadata, and the checks on the bytes around it.
//!
//! ```text
//! | unused | guard | zeroes | block | canary | zeroes | guard | room to grow |
//! ```

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use crate::block::{Block, Kind, Sighting};
use crate::config::Config;
use crate::report::Violation;
use crate::secret::Canary;
use crate::sys::cpu::Cpu;
use crate::sys::guard::Guard;
use crate::sys::pages::Pages;
use crate::sys::region::Region;

const BUSY: u8 = 0;
const FREED: u8 = 1;
const LIVE: u8 = 4;

/// The atomics can be read at any time. The cells belong to the thread that made the record busy,
/// and at other times to whoever holds the registry's lock.
#[derive(Default)]
pub(super) struct Record {
    state: AtomicU8,
    start: AtomicUsize,
    size: AtomicUsize,
    /// Drawn anew for each block and size, so that no canary is ever valid twice.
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

    pub(super) fn block(&self) -> Block {
        Block { start: self.start.load(Relaxed), size: self.size.load(Relaxed) }
    }

    /// What made the block, if it is live.
    pub(super) fn kind(&self) -> Option<Kind> {
        let state = self.state.load(Acquire);
        (state & LIVE != 0).then(|| Kind::from_bits(state.into()))
    }

    pub(super) fn sight(&self) -> Sighting {
        match self.state.load(Acquire) {
            BUSY => Sighting::Unused,
            FREED => Sighting::Freed(self.block()),
            _ => Sighting::Live(self.block()),
        }
    }

    pub(super) fn mark_busy(&self) {
        self.state.store(BUSY, Relaxed);
    }

    pub(super) fn mark_freed(&self) {
        self.state.store(FREED, Release);
    }

    pub(super) fn mark_live(&self, kind: Kind) {
        self.state.store(LIVE | kind as u8, Release);
    }

    /// Describes a new block in a busy record, and writes its canary.
    ///
    /// # Safety
    /// [`pages_of`] the block are mapped, and stay so until the record describes another.
    pub(super) unsafe fn describe(&self, config: &Config, block: Block, nonce: u32) {
        self.start.store(block.start, Relaxed);
        self.size.store(block.size, Relaxed);
        self.nonce.set(nonce);
        if config.settings.canary {
            // SAFETY: the pages include the canary.
            unsafe { self.canary(config).write(block.end()) };
        }
    }

    fn canary(&self, config: &Config) -> Canary {
        // Addresses and sizes have 48 bits, which leaves room for the nonce.
        let (Block { start, size }, nonce) = (self.block(), u64::from(self.nonce.get()));
        Canary::from_tag(
            config.mac.tag(config.cpu, [start as u64 | nonce << 48, size as u64 | nonce >> 16 << 48]),
        )
    }

    /// The pages of a block that is live, or that the caller has made busy.
    pub(super) fn bytes(&self, config: &Config) -> Region {
        let pages = pages_of(self.block(), config.page);
        // SAFETY: `describe` was promised these pages.
        unsafe { Region::new(pages.start, pages.len()) }
    }

    /// Checks the canary and the padding of such a block.
    pub(super) fn check(&self, config: &Config) -> Result<(), Violation> {
        if !config.settings.canary {
            return Ok(());
        }
        let (block, bytes) = (self.block(), self.bytes(config));
        let first_change =
            |padding: Region| if config.cpu.is_zero(padding) { None } else { padding.first_nonzero() };
        // SAFETY: the pages include the canary.
        let in_canary = unsafe { self.canary(config).first_change(block.end()) };
        let at = first_change(bytes.before(block.start - bytes.start()))
            .or(in_canary.map(|index| block.end() + index))
            .or_else(|| first_change(bytes.from(block.end() + Canary::LEN - bytes.start())));
        at.map_or(Ok(()), |at| Err(Violation::of_damage_near(block, at)))
    }
}

/// The pages that a block and its canary touch.
pub(super) fn pages_of(block: Block, page: usize) -> Pages {
    Pages::around(block.start, block.end() + Canary::LEN, page)
}
