//! A set of size classes.

use crate::config::ClassId;

/// All zero bytes are an empty set. As an iterator, it gives up its members.
#[derive(Clone, Default)]
pub(super) struct ClassSet([u64; ClassId::COUNT / 64]);

impl ClassSet {
    pub(super) fn contains(&self, id: ClassId) -> bool {
        self.0[id.index() / 64] & 1 << (id.index() % 64) != 0
    }

    pub(super) fn insert(&mut self, id: ClassId) {
        self.0[id.index() / 64] |= 1 << (id.index() % 64);
    }
}

impl Iterator for ClassSet {
    type Item = ClassId;

    fn next(&mut self) -> Option<ClassId> {
        let (index, bits) = self.0.iter_mut().enumerate().find(|(_, bits)| **bits != 0)?;
        let lowest = bits.trailing_zeros() as usize;
        *bits &= *bits - 1;
        Some(ClassId((index * 64 + lowest) as u16))
    }
}
