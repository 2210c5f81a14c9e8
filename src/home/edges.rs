//! The canary and the padding of a block whose metadata has room for a nonce.

use crate::block::Block;
use crate::config::Config;
use crate::report::Violation;
use crate::secret::Canary;
use crate::sys::pages::align_up;
use crate::sys::region::Region;

/// A block, and the bytes that hold it, its canary and its padding.
#[derive(Clone, Copy)]
pub(crate) struct Edges {
    pub(crate) bytes: Region,
    pub(crate) block: Block,
    /// Drawn anew for each block and size, so that no canary is ever valid twice.
    pub(crate) nonce: u32,
}

impl Edges {
    /// The bytes before a block that every check covers, unless they are a guard's.
    pub(crate) const FRONT: usize = 8;

    fn canary(self, config: &Config) -> Canary {
        // Addresses and sizes have 48 bits, which leaves room for the nonce.
        let (Block { start, size }, nonce) = (self.block, u64::from(self.nonce));
        Canary::from_tag(
            config.mac.tag(config.cpu, [start as u64 | nonce << 48, size as u64 | nonce >> 16 << 48]),
        )
    }

    pub(crate) fn after(self) -> Region {
        self.bytes.from(self.block.end() - self.bytes.start())
    }

    /// The same, with no padding but [`Self::FRONT`] and the pages that `size` bytes of the block would reach.
    pub(crate) fn near(self, size: usize, page: usize) -> Self {
        let start = self.block.start - self.bytes.start();
        let reach = size.min(self.bytes.len()).max(self.block.size);
        let end = align_up(self.block.start + reach + Canary::LEN, page);
        Self {
            bytes: self.bytes.before(end - self.bytes.start()).from(start.saturating_sub(Self::FRONT)),
            ..self
        }
    }

    pub(crate) fn write_canary(self, config: &Config) {
        if config.settings.canary {
            self.canary(config).write_in(self.after());
        }
    }

    pub(crate) fn check(self, config: &Config) -> Result<(), Violation> {
        if !config.settings.canary {
            return Ok(());
        }
        let at = config
            .first_nonzero(self.bytes.before(self.block.start - self.bytes.start()))
            .or_else(|| self.canary(config).first_change_in(self.after()))
            .or_else(|| config.first_nonzero(self.after().from(Canary::LEN)));
        at.map_or(Ok(()), |at| Err(Violation::of_damage_near(self.block, at)))
    }
}
