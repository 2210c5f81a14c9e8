//! Zeroes a large block at a cost that follows the pages that were used.

use crate::config::Config;
use crate::sys::arch::Cpu;
use crate::sys::pages::Pages;
use crate::sys::region::Region;

/// Zeroes `bytes`, giving whole pages back where the kernel lets it.
pub(super) fn release(config: &Config, bytes: Region) {
    let pages = Pages::within(bytes.start(), bytes.start() + bytes.len(), config.page);
    // SAFETY: the pages lie in the region.
    if !pages.is_empty() && unsafe { pages.purge() }.is_ok() {
        config.cpu.wipe(bytes.before(pages.start - bytes.start()));
        config.cpu.wipe(bytes.from(pages.end - bytes.start()));
    } else {
        config.wipe_touched_pages(bytes);
    }
}

/// After this many pages in use, one page is read for each few that are wiped.
const TRUSTED_AFTER: usize = 32;
const PAGES_A_SAMPLE: usize = 7;

/// Zeroes `bytes`, which are whole pages, and returns how many of them keep their memory.
///
/// Programs fill a buffer from one end. So this wipes from both, until most of the pages that it has seen were
/// clean. Releasing the rest costs less than reading it.
pub(super) fn wipe_used(config: &Config, bytes: Region) -> usize {
    let (page, count) = (config.page, bytes.len() / config.page);
    let wipe_while_used = |indices: &mut dyn Iterator<Item = usize>| {
        let (mut used, mut clean, mut run) = (0, 0, 0);
        while clean <= used
            && let Some(index) = indices.next()
        {
            let piece = bytes.from(index * page).before(page);
            if run > TRUSTED_AFTER && run % PAGES_A_SAMPLE != 0 || config.is_touched(piece) {
                config.cpu.wipe(piece);
                (used, run) = (used + 1, run + 1);
            } else {
                (clean, run) = (clean + 1, 0);
            }
        }
        (used, used + clean)
    };
    let (used_in_front, front) = wipe_while_used(&mut (0..count));
    let (used_behind, behind) = wipe_while_used(&mut (front..count).rev());
    if front + behind == count {
        return bytes.len();
    }
    release(config, bytes.before((count - behind) * page).from(front * page));
    (used_in_front + used_behind) * page
}
