//! Ranges of address space. Each operating system adds the methods that map and protect them.

/// The size of a transparent huge page where base pages are 4 KiB.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A range of whole pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pages {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

/// The system did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refused;

#[derive(Clone, Copy)]
pub(crate) enum Access {
    None,
    Read,
    ReadWrite,
}

/// Advice that leaves the contents of the pages as they are.
#[derive(Clone, Copy)]
pub(crate) enum Hint {
    Huge,
    NotHuge,
    /// Linux splits a huge page of which a part is said to be cold.
    Cold,
    OmitFromCoreDumps,
    PopulateForReading,
    PopulateForWriting,
}

impl Pages {
    pub(crate) fn could_map(len: usize, access: Access) -> bool {
        // SAFETY: just mapped, and unused.
        Self::map(len, access).map(|probe| unsafe { probe.unmap() }).is_some()
    }

    pub(crate) const fn at(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    /// The whole units of size `unit` between two addresses, which may be none.
    pub(crate) fn within(start: usize, end: usize, unit: usize) -> Self {
        let start = align_up(start, unit);
        Self { start, end: align_down(end, unit).max(start) }
    }

    /// The units of size `unit` that the bytes between two addresses touch.
    pub(crate) fn around(start: usize, end: usize, unit: usize) -> Self {
        Self { start: align_down(start, unit), end: align_up(end, unit) }
    }

    pub(crate) const fn len(self) -> usize {
        self.end - self.start
    }

    pub(crate) const fn is_empty(self) -> bool {
        self.end == self.start
    }
}

/// Rounds down to a power of two.
#[inline(always)]
pub(crate) const fn align_down(value: usize, unit: usize) -> usize {
    value & !(unit - 1)
}

/// Rounds up to a power of two.
#[inline(always)]
pub(crate) const fn align_up(value: usize, unit: usize) -> usize {
    align_down(value + (unit - 1), unit)
}
