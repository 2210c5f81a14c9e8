//! Knows a bug again, so that one in a loop does not flood the log.

use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::Violation;
use super::finding::{Noticed, Stack, file_name, own_library};
use crate::sys::os::{module, process};

/// Deeper frames would split one bug by its callers.
const TELLING_FRAMES: usize = 6;

const PLACES: usize = 1024;

/// A fingerprint, or zero for a free place, and its count.
static SEEN: [[AtomicU64; 2]; PLACES] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; PLACES];
/// One count for all the fingerprints that found no place.
static OTHERS: AtomicU64 = AtomicU64::new(0);
static IS_USED: AtomicBool = AtomicBool::new(false);

const FULL: &[u8] = b"ravelin: warning: 1024 different bugs were reported, so further ones share one count\n";

/// The same for one bug in every run of the same files, wherever they are installed and loaded. Never zero.
pub(crate) fn fingerprint(violation: &Violation, noticed: Noticed<'_>, stack: &Stack) -> u64 {
    let mut hash = Fnv(0xcbf2_9ce4_8422_2325);
    // This ends at the colon, after the kind of bug.
    let _ = write!(hash, "{violation}");
    let goes_by_shape = matches!(noticed, Noticed::InHeapCheck(_))
        || matches!(violation, Violation::WriteAfterFree { .. } | Violation::StrayWrite { .. });
    if goes_by_shape {
        // Who finds such damage differs from run to run, but the block's shape does not.
        hash.add(file_name(module::program_path()));
        hash.add(&violation.size().unwrap_or(0).to_le_bytes());
    } else {
        // Where Ravelin is linked in, its own frames come first, and nothing tells how many they are.
        let depth = if own_library().is_empty() { usize::MAX } else { TELLING_FRAMES };
        for (pc, module) in stack.frames().take(depth).filter_map(|pc| Some((pc, module::containing(pc)?))) {
            hash.add(file_name(module.path()));
            hash.add(&pc.wrapping_sub(module.bias()).to_le_bytes());
        }
    }
    hash.0.max(1)
}

/// Counts one more occurrence, and returns how many there have been.
pub(crate) fn count(fingerprint: u64) -> u64 {
    IS_USED.store(true, Relaxed);
    let mut places = (0..PLACES).map(|step| &SEEN[(fingerprint as usize).wrapping_add(step) % PLACES]);
    let is_own = |key: &AtomicU64| {
        key.compare_exchange(0, fingerprint, Relaxed, Relaxed).err().is_none_or(|other| other == fingerprint)
    };
    if let Some([_, count]) = places.find(|[key, _]| is_own(key)) {
        return count.fetch_add(1, Relaxed) + 1;
    }
    let count = OTHERS.fetch_add(1, Relaxed) + 1;
    if count == 1 {
        process::write_stderr(FULL);
    }
    count
}

/// The first occurrence is, and then the 10th, the 100th and so on.
pub(crate) fn is_worth_writing(count: u64) -> bool {
    count.checked_ilog10().is_some_and(|power| 10u64.pow(power) == count)
}

/// A forked child counts for itself.
pub(crate) fn forget_all() {
    if IS_USED.load(Relaxed) {
        for word in SEEN.as_flattened().iter().chain([&OTHERS]) {
            word.store(0, Relaxed);
        }
    }
}

/// FNV-1a. Logs keep its results, so it must not change.
struct Fnv(u64);

impl Fnv {
    fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
}

impl Write for Fnv {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let before_colon = text.as_bytes().split(|&byte| byte == b':').next().unwrap_or_default();
        self.add(before_colon);
        if before_colon.len() == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
