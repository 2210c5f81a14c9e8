//! Memory for metadata: mappings of its own, between guard pages, never given back.

use crate::sys::guard::Guards;
use crate::sys::pages::{Pages, align_up};

/// Keeps what different threads write on different cache lines.
pub(super) const ALIGN: usize = 64;

const SMALLEST_CHUNK: usize = 512 << 10;
const LARGEST_CHUNK: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Arena {
    next: usize,
    end: usize,
    mapped: usize,
}

impl Arena {
    /// The address of `len` zero bytes.
    pub(super) fn take(&mut self, len: usize, guards: &Guards, page: usize) -> Option<usize> {
        let len = align_up(len, ALIGN);
        if self.end - self.next < len {
            let generous = (self.mapped / 2).clamp(SMALLEST_CHUNK, LARGEST_CHUNK).max(len);
            let map = |len| guards.map_between_guards(align_up(len, page), page);
            let chunk: Pages = map(generous).or_else(|| map(len))?;
            (self.next, self.end) = (chunk.start, chunk.end);
            self.mapped += chunk.len();
        }
        self.next += len;
        Some(self.next - len)
    }
}
