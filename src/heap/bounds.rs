//! The quick way to pass a read or a write, for checked copies.

use super::Heap;
use crate::block::Lookup;
use crate::config::Config;
use crate::home::Home;
use crate::home::slab::bag::is_within_block;
use crate::space::{Entry, Map, Owner};

/// What a check reads first, fetched once for both ends of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    heap: &'a Heap,
    config: &'static Config,
    map: Map,
}

impl Heap {
    /// Nothing if a pointer is more than an address.
    #[inline(always)]
    pub(crate) fn bounds(&self) -> Option<Bounds<'_>> {
        self.wrapper().is_none().then_some(Bounds { heap: self, config: self.config, map: self.space.map })
    }
}

impl Bounds<'_> {
    /// Whether `len` bytes at `address` lie within a live block of the core's homes, or start outside the heap.
    ///
    /// A no is not a verdict: [`Heap::look_up`] gives that. This calls nothing, so its caller saves no registers.
    #[inline(always)]
    pub(crate) fn admit(self, address: usize, len: usize) -> bool {
        let entry = self.map.entry(address);
        let class = self.config.classes.get(entry.class());
        if class.narrow {
            // SAFETY: the entry is the map's. An owner that is no class has a row of zeroes in the table.
            return unsafe { is_within_block::<true>(class, entry, address, len) };
        }
        if entry == Entry::NONE {
            return true;
        }
        if class.slot() != 0 {
            // SAFETY: as above.
            return unsafe { is_within_block::<false>(class, entry, address, len) };
        }
        entry.owner() == Owner::Large
            && matches!(self.heap.large.look_up(entry, address), Lookup::Live(block)
                if block.size.checked_sub(address.wrapping_sub(block.start)).is_some_and(|room| len <= room))
    }
}
