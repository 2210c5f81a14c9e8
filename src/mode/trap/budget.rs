//! What trapping may take from the process: mappings, memory beyond the blocks' own, and addresses.

use crate::options::Settings;
use crate::sys::os::process::address_limit;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) mappings: usize,
    pub(super) bytes: usize,
    pub(super) addresses: usize,
}

impl Cost {
    pub(super) fn bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }
}

pub(super) struct Budget {
    spent: Cost,
    most_mappings: usize,
    most_bytes: usize,
}

impl Budget {
    pub(super) fn new(settings: &Settings) -> Self {
        let most_bytes = settings.trap_memory - Self::for_stacks(settings);
        Self { spent: Cost::default(), most_mappings: settings.trap_mappings, most_bytes }
    }

    /// The bytes that are set aside for call stacks.
    pub(super) fn for_stacks(settings: &Settings) -> usize {
        settings.trap_memory / 4
    }

    /// Whether new blocks may cost this much. A quarter of the mappings is kept for sealing old ones,
    /// and half of the address space for the program.
    pub(super) fn admits(&self, cost: Cost) -> bool {
        self.spent.mappings + cost.mappings <= self.most_mappings - self.most_mappings / 4
            && self.spent.bytes + cost.bytes <= self.most_bytes
            && (cost.addresses == 0 || self.spent.addresses + cost.addresses <= address_limit() / 2)
    }

    pub(super) fn admits_splits(&self, mappings: usize) -> bool {
        self.spent.mappings + mappings <= self.most_mappings
    }

    pub(super) fn spend(&mut self, cost: Cost) {
        self.spent.mappings += cost.mappings;
        self.spent.bytes += cost.bytes;
        self.spent.addresses += cost.addresses;
    }

    pub(super) fn refund(&mut self, cost: Cost) {
        self.spent.mappings -= cost.mappings;
        self.spent.bytes -= cost.bytes;
        self.spent.addresses -= cost.addresses;
    }
}
