//! Whether the program has a `malloc` of its own, as Chromium has.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::os::{link, module};

const UNKNOWN: u8 = 0;
const OURS: u8 = 1;
const REPLACED: u8 = 2;
static MALLOC: AtomicU8 = AtomicU8::new(UNKNOWN);

/// Whether the `malloc` in force lies outside the file that holds this code.
#[inline(always)]
pub fn is_replaced() -> bool {
    MALLOC.load(Relaxed) != OURS && find_out()
}

#[cold]
fn find_out() -> bool {
    if MALLOC.load(Relaxed) == UNKNOWN {
        let own = module::containing_without_lock(find_out as *const () as usize);
        let is_ours = own.is_none_or(|own| own.range().contains(&(link::in_force().malloc as usize)));
        MALLOC.store(if is_ours { OURS } else { REPLACED }, Relaxed);
    }
    MALLOC.load(Relaxed) == REPLACED
}
