//! Formatted text on standard error, without allocating.

use super::buffer::Buffer;
use crate::sys::os::process;

/// For messages that are not reports.
pub(crate) struct Stderr;

impl Stderr {
    #[allow(clippy::new_ret_no_self, reason = "the type only names the destination")]
    pub(crate) const fn new() -> Buffer<'static> {
        Buffer::new(&process::write_stderr)
    }
}
