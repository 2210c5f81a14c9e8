//! Zeroes a large block at a cost that follows the pages that were used.

use crate::config::Config;
use crate::sys::arch::Cpu;
use crate::sys::pages::Pages;
use crate::sys::region::Region;

/// Zeroes `pages`, by giving their memory back where the system can be trusted to. They may lose their access.
///
/// # Safety
/// The pages are open and the caller's, and nothing needs their contents.
pub(super) unsafe fn release(config: &Config, pages: Pages) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !pages.is_empty() && pages.discard().is_err() {
            config.wipe_touched_pages(Region::new(pages.start, pages.len()));
        }
    }
}

/// After this many pages in use, one page is read for each few that are wiped.
const TRUSTED_AFTER: usize = 32;
const PAGES_A_SAMPLE: usize = 7;

/// Zeroes `pages`, and returns how many bytes of them keep their memory.
///
/// Programs fill a buffer from one end. So this wipes from both, until most of the pages that it has seen were
/// clean. Releasing the rest costs less than reading it. But small pages beside `huge` ones may have been filled
/// with zeroes, and are slow to fetch again. They stay if there are no more of them than were seen in use.
///
/// # Safety
/// As for [`release`].
pub(super) unsafe fn wipe_used(config: &Config, pages: Pages, huge: Pages) -> usize {
    // SAFETY: passed on to the caller.
    let bytes = unsafe { Region::new(pages.start, pages.len()) };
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
    let rest = Pages { start: pages.start + front * page, end: pages.end - behind * page };
    let within_rest = |address: usize| address.clamp(rest.start, rest.end);
    let (used, in_huge) = (
        (used_in_front + used_behind) * page,
        Pages { start: within_rest(huge.start), end: within_rest(huge.end) },
    );
    let going = if huge.is_empty() || rest.len() - in_huge.len() > used { rest } else { in_huge };
    // SAFETY: passed on to the caller.
    unsafe {
        for small in [Pages { end: going.start, ..rest }, Pages { start: going.end, ..rest }] {
            config.wipe_touched_pages(Region::new(small.start, small.len()));
        }
        release(config, going);
    }
    used + rest.len() - going.len()
}
