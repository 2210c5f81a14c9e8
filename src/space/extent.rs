//! The addresses that sub-bags of every class share, with guards at random between them.

use super::{Area, GRANULE, Space};
use crate::secret::Random;
use crate::sys::guard::Guard;
use crate::sys::pages::{Access, HUGE_PAGE, Hint, Pages, align_up};

/// The kind of page that a sub-bag is aligned for. Each has its own region, so that alignment leaves no holes.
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

    const fn area(self) -> Area {
        match self {
            Self::Small => Area::Slots,
            Self::Huge => Area::HugeSlots,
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

/// The open pages of each backing's region that no sub-bag has yet.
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
        Some(Extent { pages, guard_len, guard })
    }

    /// Takes whole granules that fault on any access. They lie apart from the slots, so as to split no mapping.
    pub(crate) fn take_closed_extent(&self, len: usize) -> Option<Extent> {
        Some(Extent { pages: self.map_pages_with(len, GRANULE, Access::None)?, ..Extent::default() })
    }

    fn carve(&self, len: usize, backing: Backing) -> Option<usize> {
        let mut unassigned = self.unassigned.lock();
        let rest = &mut unassigned.0[backing as usize];
        if rest.len() < len {
            let unit = backing.unit();
            let generous = align_up(self.ahead(), unit).max(len);
            let map = |len| self.map_in(backing.area(), len, unit, Access::ReadWrite);
            let chunk = map(generous).or_else(|| map(len))?;
            // Where huge pages are always on, the kernel would fill purged holes in again.
            chunk.hint(Hint::NotHuge);
            if chunk.start == rest.end {
                rest.end = chunk.end;
            } else {
                // SAFETY: never handed out.
                unsafe { self.unmap_pages(core::mem::replace(rest, chunk)) };
            }
        }
        rest.start += len;
        Some(rest.start - len)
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
