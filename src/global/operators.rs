//! Bears with a library that has `new` and `delete` of its own, built on `malloc` and `free`.
//!
//! A block that passes between that library and the program is made as one kind and released as another.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::block::{Claim, Kind};
use crate::report::Violation;
use crate::sys::os::process;

static ARE_EXPECTED: AtomicBool = AtomicBool::new(false);
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

const WARNING: &[u8] = b"ravelin: warning: check_kind no longer tells malloc, new and new[] apart
  a library that is opened with RTLD_DEEPBIND has its own new and delete, which call malloc and free\n";

/// Call this before such a library is loaded.
pub fn expect_foreign_operators() {
    ARE_EXPECTED.store(true, Relaxed);
}

/// The claim to free a block with, if such a library may be the cause of `violation`.
pub(super) fn tolerated_claim(violation: &Violation) -> Option<Claim> {
    let Violation::WrongKind { made, claimed, .. } = *violation else { return None };
    if !ARE_EXPECTED.load(Relaxed) || made == Kind::Rust || claimed == Kind::Rust {
        return None;
    }
    if !HAS_WARNED.swap(true, Relaxed) {
        process::write_stderr(WARNING);
    }
    Some(Claim::unsized_of(made))
}
