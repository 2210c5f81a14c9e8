//! The options whose value is a path.

use core::ffi::CStr;
use core::fmt::{self, Write};

use super::Options;
#[cfg(not(ravelin_forwards))]
use crate::sys::os::process;

pub(super) struct PathRow {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    /// What the option takes besides a path. The first is its default.
    pub(super) words: &'static [&'static str],
}

pub(super) const LOG: usize = 0;
pub(super) const HEAP_PROFILE: usize = 1;

pub(super) static PATH_ROWS: [PathRow; 2] = [
    PathRow {
        name: "log",
        help: " Where reports go. A path names a file or a datagram socket, and `%p` in it the process number.",
        words: &["stderr", "syslog"],
    },
    PathRow {
        name: "heap_profile",
        help: " Where live memory by call stack is written at exit. `%p` in it is the process number.",
        words: &["none"],
    },
];

/// The valid values.
impl fmt::Display for PathRow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for word in self.words {
            write!(out, "{word}, ")?;
        }
        out.write_str("or a path")
    }
}

impl Options {
    /// Where reports go: `stderr`, `syslog`, or the path of a file or a datagram socket. `%p` in it stands
    /// for the process number.
    ///
    /// ```
    /// ravelin::configure!(ravelin::Options::new().log("/var/log/server/heap.%p.log"));
    /// # fn main() {}
    /// ```
    #[must_use]
    pub const fn log(mut self, value: &str) -> Self {
        self.paths[LOG] = Path::new(value.as_bytes()).expect("`log` takes 1 to 250 bytes, and no NUL");
        self
    }

    /// Where live memory by call stack is written at exit. `%p` in it stands for the process number.
    ///
    /// ```no_run
    /// ravelin::configure!(ravelin::Options::new().heap_profile("/tmp/server.%p.heap"));
    /// # fn main() {}
    /// ```
    #[must_use]
    pub const fn heap_profile(mut self, value: &str) -> Self {
        self.paths[HEAP_PROFILE] =
            Path::new(value.as_bytes()).expect("`heap_profile` takes 1 to 250 bytes, and no NUL");
        self
    }
}

/// A path, or one of its option's words. It is a copy, since programs overwrite their environment.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(super) bytes: [u8; Self::LONGEST],
    pub(super) len: u8,
    pub(super) is_from_file: bool,
}

impl Path {
    pub(super) const LONGEST: usize = 250;

    pub(super) const DEFAULTS: [Self; 2] = [Self::new(b"stderr").unwrap(), Self::new(b"none").unwrap()];

    pub(super) const fn new(text: &[u8]) -> Option<Self> {
        let mut path = Self { bytes: [0; Self::LONGEST], len: 0, is_from_file: false };
        while (path.len as usize) < text.len() {
            let at = path.len as usize;
            if at >= Self::LONGEST || text[at] == 0 {
                return None;
            }
            path.bytes[at] = text[at];
            path.len += 1;
        }
        if text.is_empty() { None } else { Some(path) }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }

    pub(crate) fn is(&self, word: &str) -> bool {
        self.as_bytes() == word.as_bytes()
    }

    pub(crate) fn is_from_file(&self) -> bool {
        self.is_from_file
    }

    pub(crate) fn is_per_process(&self) -> bool {
        self.as_bytes().windows(2).any(|pair| pair == b"%p")
    }

    /// Daemons change their folder. A path that would grow too long stays as it is.
    #[cfg(not(ravelin_forwards))]
    pub(super) fn make_absolute(&mut self) {
        let mut whole = [0; Self::LONGEST];
        if let Some(len) = process::absolute_path(self.as_bytes(), &mut whole) {
            (self.bytes, self.len) = (whole, len as u8);
        }
    }

    /// Runs `work` on the path with each `%p` replaced. Its failures, like the result's, are an `errno`.
    #[cfg(not(ravelin_forwards))]
    pub(crate) fn with_expanded(&self, work: &dyn Fn(&CStr) -> Result<(), i32>) -> Result<(), i32> {
        let mut expanded = Expanded { bytes: [0; 2 * Self::LONGEST], len: 0 };
        let mut rest = self.as_bytes();
        while let Some(first) = rest.split_off_first() {
            if let (b'%', Some(after)) = (first, rest.strip_prefix(b"p")) {
                let _ = write!(expanded, "{}", process::id());
                rest = after;
            } else {
                expanded.push(*first);
            }
        }
        work(CStr::from_bytes_until_nul(&expanded.bytes).map_err(|_| process::EINVAL)?)
    }
}

/// Once it is full it has no terminator.
struct Expanded {
    bytes: [u8; 2 * Path::LONGEST],
    len: usize,
}

impl Expanded {
    fn push(&mut self, byte: u8) {
        if let Some(place) = self.bytes.get_mut(self.len) {
            *place = byte;
            self.len += 1;
        }
    }
}

impl Write for Expanded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.push(byte);
        }
        Ok(())
    }
}

/// The value, written the way the parser reads it.
impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = match self.as_bytes() {
            text if text.contains(&b'"') => "'",
            text if text.iter().any(ends_bare_path) => "\"",
            _ => "",
        };
        write!(out, "{quote}{}{quote}", Escaped(self.as_bytes()))
    }
}

pub(super) fn ends_bare_path(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b",;:#\"'".contains(byte)
}

impl fmt::Debug for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Any bytes as text that stays on its line and cannot drive a terminal. The others read as `\xNN`.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |out: &mut fmt::Formatter<'_>, bytes: &[u8]| {
            bytes.iter().try_for_each(|&byte| write!(out, "\\x{:02x}", usize::from(byte)))
        };
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\0'..' ' | '\x7f'..'\u{a0}' | '\u{2028}' | '\u{2029}' => {
                        escape(out, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                    }
                    _ => out.write_char(character)?,
                }
            }
            escape(out, chunk.invalid())?;
        }
        Ok(())
    }
}
