//! What never changes after start-up: the key, the options and the size classes, on read-only pages.

mod class;
#[cfg(test)]
mod tests;

pub(crate) use class::{Class, ClassId, Classes, SLOT_BITS, SlotSize};

use crate::options::Settings;
use crate::secret::{Dice, Mac};
use crate::sys::arch::{Cpu, Detected};
use crate::sys::guard::Guards;
use crate::sys::os::process;
use crate::sys::pages::{Access, Hint, align_up};
use crate::sys::region::Region;

#[repr(C)]
pub(crate) struct Config {
    pub(crate) mac: Mac,
    pub(crate) classes: Classes,
    pub(crate) settings: Settings,
    pub(crate) cpu: Detected,
    pub(crate) page: usize,
    /// Odd and secret, so that call sites share buckets differently in each process.
    site_key: u64,
}

impl Config {
    /// Builds the value between guard pages, in place because it would not fit the smallest stack.
    pub(crate) fn seal(settings: Settings, guards: &Guards) -> Option<&'static Self> {
        let page = process::page_size();
        let pages = guards.map_between_guards(align_up(size_of::<Self>(), page), page)?;
        let cpu = Detected::new(settings.portable);
        let config = pages.start as *mut Self;
        // SAFETY: the pages are fresh, aligned and big enough. Zero bytes are valid for `classes` and `site_key`,
        // and every other field is written before the reference is made.
        let config = unsafe {
            (&raw mut (*config).mac).write(Mac::from_seed(cpu, settings.seed));
            (&raw mut (*config).settings).write(settings);
            (&raw mut (*config).cpu).write(cpu);
            (&raw mut (*config).page).write(page);
            &mut *config
        };
        // No block has this address, so the key is no canary.
        config.site_key = config.mac.tag(cpu, [u64::MAX - 2, 0])[0] | 1;
        config.classes.fill(&config.settings);
        if !pages.hint(Hint::OmitFromCoreDumps) {
            guards.count_skipped();
        }
        // SAFETY: only shared references exist from here on.
        if unsafe { pages.protect(Access::Read) }.is_err() {
            guards.count_skipped();
        }
        Some(config)
    }

    /// The address of the first byte that is not zero.
    pub(crate) fn first_nonzero(&self, bytes: Region) -> Option<usize> {
        if self.cpu.is_zero(bytes) { None } else { bytes.first_nonzero() }
    }

    #[inline(always)]
    pub(crate) fn bucket_of(&self, site: u64) -> usize {
        // Two rounds, since one leaves sites that differ in few bits in a fixed relation.
        let mixed = site.wrapping_mul(self.site_key);
        Dice::pair((mixed ^ mixed >> 32).wrapping_mul(self.site_key)).1.below(self.settings.buckets)
    }

    /// Whether a page holds anything but zeroes. One that does not may have no memory behind it.
    pub(crate) fn is_touched(&self, page: Region) -> bool {
        // A page that is in use nearly always shows it early.
        const GLANCE: usize = 256;
        !self.cpu.is_zero(page.before(GLANCE)) || !self.cpu.is_zero(page)
    }

    /// Wipes without giving memory to pages that have none.
    #[inline(never)]
    pub(crate) fn wipe_touched_pages(&self, bytes: Region) {
        for page in bytes.pieces(self.page).filter(|&page| self.is_touched(page)) {
            self.cpu.wipe(page);
        }
    }

    /// With bigger base pages, huge ones are too big to fill.
    pub(crate) fn wants_huge_pages(&self) -> bool {
        self.settings.allows_huge_pages() && self.page == 4096
    }
}
