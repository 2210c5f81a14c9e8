//! Formatted text on standard error, without allocating.

use core::fmt;

use crate::sys::os::{process, relay};

/// Collects text, so that a whole report usually takes one `write` and other threads cannot split it.
pub(crate) struct Stderr {
    buffer: [u8; 1024],
    len: usize,
}

impl Stderr {
    pub(crate) const fn new() -> Self {
        Self { buffer: [0; 1024], len: 0 }
    }

    pub(crate) fn flush(&mut self) {
        let text = self.buffer.get(..self.len).unwrap_or_default();
        process::write_stderr(text);
        relay::send(text);
        self.len = 0;
    }
}

impl fmt::Write for Stderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.len >= self.buffer.len() {
                self.flush();
            }
            self.buffer[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

impl Drop for Stderr {
    fn drop(&mut self) {
        self.flush();
    }
}
