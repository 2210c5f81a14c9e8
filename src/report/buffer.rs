//! Collects text without allocating, so that a whole message takes one write and nothing can split it.

use core::fmt;

use crate::sys::pages::{Access, Pages};

/// Enough for three stacks of long paths, and a multiple of every page size.
const MAPPED: usize = 64 << 10;

/// Gives its text to `deliver` when it is dropped. Without memory for a long text, that comes in pieces.
pub(crate) struct Buffer<'a> {
    /// Small, since a report may come from a signal handler or from the smallest stack.
    short: [u8; 256],
    long: Option<Pages>,
    len: usize,
    deliver: &'a dyn Fn(&[u8]),
}

impl<'a> Buffer<'a> {
    pub(crate) const fn new(deliver: &'a dyn Fn(&[u8])) -> Self {
        Self { short: [0; 256], long: None, len: 0, deliver }
    }

    fn bytes(&mut self) -> &mut [u8] {
        match self.long {
            // SAFETY: the pages are this value's own.
            Some(pages) => unsafe { core::slice::from_raw_parts_mut(pages.start as *mut u8, pages.len()) },
            None => &mut self.short,
        }
    }

    fn flush(&mut self) {
        let (deliver, len) = (self.deliver, core::mem::take(&mut self.len));
        if let Some(text @ [_, ..]) = self.bytes().get(..len) {
            deliver(text);
        }
    }

    #[cold]
    fn make_room(&mut self) {
        if self.long.is_none()
            && let Some(pages) = Pages::map(MAPPED, Access::ReadWrite)
        {
            // SAFETY: the pages are fresh, and longer.
            unsafe {
                (pages.start as *mut u8).copy_from_nonoverlapping(self.short.as_ptr(), self.short.len())
            };
            self.long = Some(pages);
        } else {
            self.flush();
        }
    }
}

impl fmt::Write for Buffer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.len == self.bytes().len() {
                self.make_room();
            }
            let len = self.len;
            *self.bytes().get_mut(len).ok_or(fmt::Error)? = byte;
            self.len += 1;
        }
        Ok(())
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.flush();
        if let Some(pages) = self.long {
            // SAFETY: the pages are this value's own.
            let _ = unsafe { pages.unmap() };
        }
    }
}
