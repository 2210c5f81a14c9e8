//! Function names and lines for a text report, in builds that have `std`. Unlike the rest of a report, they allocate.
//!
//! | build | asks | when |
//! | --- | --- | --- |
//! | a fuzzer's | `addr2line`, since a reader of debug information in the program would be instrumented | in the report |
//! | with the feature `std` | the `backtrace` crate | after the report and the hook, which a damaged heap must not cost |

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering;

use super::finding::Stack;

static IS_NAMING: AtomicBool = AtomicBool::new(false);

/// Whether some thread is looking up names, and allocates for that.
#[inline(always)]
pub(crate) fn is_naming() -> bool {
    IS_NAMING.load(Ordering::Relaxed)
}

/// Runs `work` on a big stack, unless this is a report about the naming itself, or another thread's is under way.
#[cfg(any(fuzzing, feature = "std"))]
pub(super) fn naming(work: &mut dyn FnMut()) {
    if !IS_NAMING.swap(true, Ordering::Acquire) {
        crate::sys::os::stack::with_room(work);
        IS_NAMING.store(false, Ordering::Release);
    }
}

/// What follows the address of each frame of one stack, in the report itself.
pub(super) struct Names(#[cfg(fuzzing)] std::vec::Vec<(usize, std::string::String)>);

#[cfg(not(fuzzing))]
impl Names {
    pub(super) fn of(_: &Stack) -> Self {
        Self()
    }

    pub(super) fn at(&self, _address: usize) -> &str {
        ""
    }
}

#[cfg(fuzzing)]
impl Names {
    pub(super) fn of(stack: &Stack) -> Self {
        let mut names = None;
        naming(&mut || names = super::addr2line::ask(stack));
        Self(names.unwrap_or_default())
    }

    pub(super) fn at(&self, address: usize) -> &str {
        self.0.iter().find(|(known, _)| *known == address).map_or("", |(_, name)| name)
    }
}
