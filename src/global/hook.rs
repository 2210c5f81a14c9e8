//! Calls the program's own function after each report.

use core::fmt::{self, Write};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::hook::{self, Frame};
pub use crate::hook::{Report, set_violation_hook};
use crate::report::{Finding, Stack, Violation};
use crate::sys::os::thread;
use crate::unwind::Trace;

/// The threads that are inside the hook. Zero is a free place.
static INSIDE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

/// Calls the hook, unless this thread is inside it. The ABI makes a panic abort: no allocator may unwind.
#[inline(never)]
pub(super) extern "C" fn call(finding: &Finding<'_>) {
    let Some((hook, place)) = hook::current().and_then(|hook| Some((hook, enter()?))) else { return };
    let (violation, mut line) = (finding.violation, FirstLine { bytes: [0; 200], len: 0 });
    let _ = write!(line, "{violation}");
    let (bug, message) = line.as_str().split_once(": ").unwrap_or((line.as_str(), ""));
    let [noticed, allocated, freed] = &mut [[Frame { address: 0 }; Trace::DEPTH]; 3];
    hook(&Report {
        bug,
        message,
        operation: finding.noticed.operation(),
        block: violation.block().map(|block| block.start..block.end()),
        size: violation.size(),
        claimed_size: if let Violation::WrongSize { claimed, .. } = *violation {
            Some(claimed)
        } else {
            None
        },
        offset: violation.offset(),
        fingerprint: finding.fingerprint,
        frames: copy(Some(finding.stack), noticed),
        allocated_at: copy(finding.allocated_at.as_ref(), allocated),
        freed_at: copy(finding.freed_at.as_ref(), freed),
    });
    place.store(0, Relaxed);
}

/// Runs `work` as if this thread were inside the hook, so that no report calls it.
pub(super) fn without(work: impl FnOnce()) {
    let place = enter();
    work();
    if let Some(place) = place {
        place.store(0, Relaxed);
    }
}

#[inline(never)]
fn copy<'a>(stack: Option<&Stack>, frames: &'a mut [Frame]) -> &'a [Frame] {
    let mut len = 0;
    for (frame, address) in frames.iter_mut().zip(stack.into_iter().flat_map(Stack::frames)) {
        (frame.address, len) = (address, len + 1);
    }
    frames.get(..len).unwrap_or_default()
}

fn enter() -> Option<&'static AtomicUsize> {
    // Unlike a thread pointer, a number that `fork` leaves behind here names no thread of the child.
    let me = thread::id() + 1;
    // With a known length, both searches would be unrolled to kilobytes.
    let inside = core::hint::black_box(INSIDE.as_slice());
    if inside.iter().any(|place| place.load(Relaxed) == me) {
        return None;
    }
    inside.iter().find(|place| place.compare_exchange(0, me, Relaxed, Relaxed).is_ok())
}

/// Takes text up to the first line break, or until it is full.
struct FirstLine {
    bytes: [u8; 200],
    len: usize,
}

impl FirstLine {
    fn as_str(&self) -> &str {
        self.bytes[..self.len].utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl Write for FirstLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            *self.bytes.get_mut(self.len).filter(|_| byte != b'\n').ok_or(fmt::Error)? = byte;
            self.len += 1;
        }
        Ok(())
    }
}
