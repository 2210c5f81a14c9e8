//! The addresses that sub-bags of every class share, with guards at random between them.

use super::{Entry, GRANULE, Space};
use crate::secret::Random;
use crate::sys::guard::Guard;
use crate::sys::pages::{HUGE_PAGE, Hint, Pages, align_up};

const SMALLEST_CHUNK: usize = 1 << 20;
const LARGEST_CHUNK: usize = 256 << 20;

/// The kind of page behind a range. Each has its own chunks, because advice splits mappings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
    Small,
    Huge,
}

impl Backing {
    const fn unit(self) -> usize {
        match self {
            Self::Small => GRANULE,
            Self::Huge => HUGE_PAGE,
        }
    }
}

/// One sub-bag's addresses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub(crate) pages: Pages,

    /// The length of the guard after the pages, which may be zero.
    guard_len: usize,
    guard: Guard,
}

/// What is left of the newest chunk of each backing.
#[derive(Default)]
pub(super) struct Unassigned([Pages; 2]);

impl Space {
    /// Takes `len` zero bytes, a multiple of the backing's unit.
    pub(crate) fn take_extent(&self, len: usize, backing: Backing, random: &mut Random) -> Option<Extent> {
        let guard_len = if random.chance(self.config.settings.guard_rate) { backing.unit() } else { 0 };
        let pages = Pages::at(self.carve(len + guard_len, backing)?, len);
        let guard = match guard_len {
            0 => Guard::Skipped,
            // SAFETY: just carved, and not part of `pages`.
            _ => unsafe { self.guards.install_between_sub_bags(Pages::at(pages.end, guard_len)) },
        };
        self.map.assign(Pages::at(pages.end, guard_len), Entry::GUARD);
        Some(Extent { pages, guard_len, guard })
    }

    fn carve(&self, len: usize, backing: Backing) -> Option<usize> {
        let mut unassigned = self.unassigned.lock();
        let rest = &mut unassigned.0[backing as usize];
        if rest.len() < len {
            let unit = backing.unit();
            let generous = align_up((self.mapped() / 8).clamp(SMALLEST_CHUNK, LARGEST_CHUNK), unit).max(len);
            let chunk = self.map_pages(generous, unit).or_else(|| self.map_pages(len, unit))?;
            chunk.hint(if backing == Backing::Huge { Hint::Huge } else { Hint::NotHuge });
            // Chunks are used from the top down, as the kernel places them, so the rest often joins on.
            let end = if chunk.end == rest.start { rest.end } else { chunk.end };
            let abandoned = core::mem::replace(rest, Pages { start: chunk.start, end });
            if abandoned.end != end {
                // SAFETY: never handed out.
                unsafe { self.unmap_pages(abandoned) };
            }
        }
        rest.end -= len;
        Some(rest.end)
    }

    /// Gives addresses back to the kernel, which may then hand them to any class.
    ///
    /// # Safety
    /// Nothing uses the extent again.
    pub(crate) unsafe fn unmap_extent(&self, extent: Extent) {
        // SAFETY: passed on to the caller.
        unsafe { self.unmap_pages(Pages::at(extent.pages.start, extent.pages.len() + extent.guard_len)) };
        self.guards.forget(extent.guard);
    }

    /// Gives back the addresses that no sub-bag has yet, and returns whether there were any.
    pub(crate) fn unmap_unassigned(&self) -> bool {
        let rests = core::mem::take(&mut self.unassigned.lock().0);
        for rest in rests {
            // SAFETY: never handed out.
            unsafe { self.unmap_pages(rest) };
        }
        rests.iter().any(|rest| !rest.is_empty())
    }
}
