//! What every system can be asked to do with pages that are mapped.

use crate::sys::pages::{Access, Hint};

/// The method of the same name on `Pages` says what each means.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Unmap,
    Revoke,
    Protect(Access),
    Purge,
    Discard,
    Offer,
    Mark,
    Unmark,
    Hint(Hint),
}
