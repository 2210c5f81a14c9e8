//! A freed block is made to fault, and then waits. [`Large::delay`] is the only way on to a new block.

use super::record::BlockRecord;
use super::registry::Registry;
use super::{Large, clear};
use crate::secret::Canary;
use crate::space::LARGEST_WARM;
use crate::sys::arch::Cpu;

/// A warm extent waits for as many further frees as make this many bytes of its memory, within these bounds.
const DELAY_BYTES: usize = 512 << 10;
const DELAYS: (usize, usize) = (1, 16);

/// A freed block that faults. Its addresses go to no other block for as long as this value is kept.
#[must_use]
pub(super) struct Freed(pub(super) &'static BlockRecord);

impl Large {
    /// Makes a block fault that the caller has seized and checked.
    ///
    /// Fresh pages cost ten times a wipe. So while the program churns, the extent is wiped and stays warm.
    pub(super) fn close(&self, record: &'static BlockRecord, is_outgrown: bool) -> Freed {
        let (space, settings) = (self.space, &self.space.config.settings);
        let mut registry = self.registry.lock();
        registry.frees += 1;
        if !is_outgrown {
            registry.churn.note_free();
        }
        // Only new pages are sure to be rid of all that a program can tell the kernel.
        let stays_warm = registry.churn.is_on()
            && settings.warm_mappings
            && settings.retain > 0
            && !is_outgrown
            && !record.may_be_marked.get()
            && record.header.block().size <= LARGEST_WARM;
        drop(registry);
        let is_wiped = stays_warm && record.reopen();
        if is_wiped {
            self.wipe(record);
        }
        // SAFETY: the block is freed. Its pages have access, unless the program or the wipe has taken that.
        record.change_extent(|extent| unsafe {
            if !(is_wiped && extent.close(space)) {
                record.idle.take();
                extent.revoke(space, !is_wiped && !record.may_be_marked.get());
            }
        });
        record.header.mark_freed();
        Freed(record)
    }

    fn wipe(&self, record: &BlockRecord) {
        let config = self.space.config;
        // The canary is no sign that the program used the block's end.
        config.cpu.wipe(record.edges().after().before(Canary::LEN));
        // SAFETY: the block is freed, and its pages are open.
        let kept = unsafe { clear::wipe_used(config, record.extent.get().open, record.extent.get().huge) };
        // The canary's page stays in any case.
        record.idle.set(record.idle.get() + kept.max(config.page));
        record.is_offered.set(false);
    }

    /// Starts the delay after which the addresses may serve another block: a few frees if the extent is warm,
    /// and otherwise the quarantine.
    pub(super) fn delay(&self, registry: &mut Registry, Freed(record): Freed) {
        let Some(frees) = DELAY_BYTES.checked_div(record.idle.get()) else {
            return registry.quarantine(record);
        };
        // One more at random, so that the order of reuse is not certain.
        let frees = frees.clamp(DELAYS.0, DELAYS.1) + self.space.random().below(2);
        record.ready_at.set(registry.frees + frees);
        registry.list(record);
    }
}
