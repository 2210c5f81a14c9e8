//! Tells whether the module that a cached rule came from is still the one at that address.

use super::hash::absorb;
use super::reader::Reader;
use super::tables;
use crate::sys::os::UnwindSegment;
use crate::sys::os::module::Module;

/// Marks a stamp that was taken from a build ID.
const WHOLE_MODULE: u64 = 1 << 33;

/// Below, the offset of a module's build ID, or else of the rule's FDE. Above, a hash of what lies there
/// and of its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp(pub(super) u64);

impl Stamp {
    /// For a rule whose module is never unloaded.
    pub(super) const PERMANENT: Self = Self(0);

    fn new(offset: usize, address: usize, mut bytes: &[u8], flag: u64) -> Option<Self> {
        let mut hash = address as u64;
        while let Some((word, rest)) = bytes.split_first_chunk() {
            (hash, bytes) = (absorb(hash, u64::from_ne_bytes(*word)), rest);
        }
        hash = absorb(hash, bytes.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
        Some(Self(hash >> 34 << 34 | flag | 1 << 32 | u64::from(u32::try_from(offset).ok()?)))
    }

    pub(super) fn of_entry(segment: &UnwindSegment, fde: usize) -> Option<Self> {
        let Reader { rest, address } = tables::entry(segment, fde)?;
        Self::new(fde, address, rest, 0)
    }

    /// Good for all the module's rules at once.
    pub(super) fn of_module(module: &Module) -> Option<Self> {
        Self::of_build_id(module, module.build_id_offset()?)
    }

    /// Eight bytes of it are enough, and no linker writes fewer.
    fn of_build_id(module: &Module, offset: usize) -> Option<Self> {
        let id = module.head().get(offset..)?.first_chunk::<8>()?;
        Self::new(offset, id.as_ptr() as usize, id, WHOLE_MODULE)
    }

    pub(super) fn matches(self, module: &Module) -> bool {
        let offset = self.0 as u32 as usize;
        let now = if self.0 & WHOLE_MODULE != 0 {
            Self::of_build_id(module, offset)
        } else {
            module.unwind_segment().and_then(|segment| Self::of_entry(&segment, offset))
        };
        now == Some(self)
    }
}
