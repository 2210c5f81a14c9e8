//! A key-value store that manages its own memory. `PLANTED=name` in the environment switches one bug on.
//!
//! | command | meaning |
//! | --- | --- |
//! | `+key=value` | set |
//! | `-key` | delete |
//! | `?key` | get, and select |
//! | `<key` | get all bytes |
//! | `$key` | get the last byte |
//! | `\x` | reply with the byte x |
//! | `!` | blank the selected value's first byte |
//! | `.` | get the selected value's first byte |
//! | `*count` | make room for more replies |

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    None,
    Overflow,
    WriteAfterFree,
    DoubleFree,
    Uninitialised,
    Leak,
    Oversized,
    ReadAfterFree,
    OverRead,
    UnderRead,
    CopyOverRead,
    InputOverRead,
    StackOverflow,
}

static PLANTED: LazyLock<Bug> = LazyLock::new(|| match std::env::var("PLANTED").as_deref() {
    Err(_) | Ok("none") => Bug::None,
    Ok("overflow") => Bug::Overflow,
    Ok("write-after-free") => Bug::WriteAfterFree,
    Ok("double-free") => Bug::DoubleFree,
    Ok("uninitialised") => Bug::Uninitialised,
    Ok("leak") => Bug::Leak,
    Ok("oversized") => Bug::Oversized,
    Ok("read-after-free") => Bug::ReadAfterFree,
    Ok("over-read") => Bug::OverRead,
    Ok("under-read") => Bug::UnderRead,
    Ok("copy-over-read") => Bug::CopyOverRead,
    Ok("input-over-read") => Bug::InputOverRead,
    Ok("stack-overflow") => Bug::StackOverflow,
    Ok(other) => panic!("no planted bug is called {other}"),
});

/// Bytes and a terminating zero, as C keeps a string.
#[derive(Clone, Copy)]
struct Value {
    start: *mut u8,
    len: usize,
    layout: Layout,
}

impl Value {
    fn new(bytes: &[u8]) -> Self {
        let (len, forgets_terminator) = (bytes.len(), *PLANTED == Bug::Overflow && bytes.len() == 12);
        let layout = Layout::array::<u8>(len + usize::from(!forgets_terminator)).unwrap();
        // SAFETY: the block has room for the bytes and the terminator, but for the planted bug.
        unsafe {
            let start = black_box(alloc(layout));
            start.copy_from_nonoverlapping(bytes.as_ptr(), len);
            if *PLANTED != Bug::Uninitialised || len != 12 {
                start.add(len).write(0);
            }
            Self { start, len, layout }
        }
    }

    fn checksum(self) -> u8 {
        let len = self.len + if *PLANTED == Bug::OverRead && self.len == 4 { 2 } else { 1 };
        // SAFETY: the value is live, and has this many bytes but for the planted bug.
        let bytes = unsafe { std::slice::from_raw_parts(self.start, len) };
        assert_eq!(bytes[self.len], 0, "the value has no terminator");
        bytes.iter().fold(0, |sum, byte| sum.rotate_left(1) ^ byte)
    }

    /// Zero for an empty value.
    fn last_byte(self) -> u8 {
        if self.len == 0 && *PLANTED != Bug::UnderRead {
            return 0;
        }
        // SAFETY: the value is live, and has a last byte but for the planted bug.
        unsafe { self.start.wrapping_add(self.len).wrapping_sub(1).read_volatile() }
    }

    /// Appends the bytes and their terminator.
    fn copy_to(self, out: &mut Vec<u8>) {
        let len = self.len + if *PLANTED == Bug::CopyOverRead && self.len == 4 { 2 } else { 1 };
        // SAFETY: the value is live, and has this many bytes but for the planted bug.
        out.extend_from_slice(unsafe { std::slice::from_raw_parts(self.start, black_box(len)) });
    }

    fn free(self) {
        // SAFETY: each value is freed once, but for the planted bug.
        unsafe { dealloc(self.start, self.layout) }
    }
}

#[derive(Default)]
pub struct Store {
    values: BTreeMap<Vec<u8>, Value>,
    selected: Option<*mut u8>,
    /// Freed again with the store. No command reaches it, so that bug cannot show as a use after free first.
    deleted: Option<Value>,
    replies: Vec<u8>,
}

impl Store {
    pub fn apply(&mut self, command: &[u8]) {
        match command {
            [b'+', rest @ ..] => {
                let mut parts = rest.splitn(2, |&byte| byte == b'=');
                let (Some(key), Some(value)) = (parts.next(), parts.next()) else { return };
                log(key);
                let old = self.values.insert(key.to_vec(), Value::new(value));
                self.selected = None;
                old.filter(|_| *PLANTED != Bug::Leak).into_iter().for_each(Value::free);
            }
            [b'-', key @ ..] => self.delete(key),
            [b'?', key @ ..] => {
                let value = self.values.get(key);
                self.selected = value.map(|value| value.start);
                self.replies.extend(value.map(|value| value.checksum()));
            }
            [b'<', key @ ..] => {
                if let Some(value) = self.values.get(key) {
                    value.copy_to(&mut self.replies);
                }
            }
            [b'$', key @ ..] => self.replies.extend(self.values.get(key).map(|value| value.last_byte())),
            [b'\\', rest @ ..] if !rest.is_empty() || *PLANTED == Bug::InputOverRead => {
                // SAFETY: a byte follows, but for the planted bug.
                self.replies.push(unsafe { rest.as_ptr().read_volatile() });
            }
            [b'!', ..] => {
                // SAFETY: the selected value is live, but for the planted bug.
                self.selection(Bug::WriteAfterFree).inspect(|start| unsafe { start.write_volatile(0) });
            }
            [b'.', ..] => {
                // SAFETY: as above.
                let first = self.selection(Bug::ReadAfterFree).map(|start| unsafe { start.read_volatile() });
                self.replies.extend(first);
            }
            [b'*', count @ ..] => {
                let count = str::from_utf8(count).ok().and_then(|count| count.parse::<u32>().ok());
                let most = if *PLANTED == Bug::Oversized { u32::MAX } else { 64 };
                self.replies.reserve(count.unwrap_or(0).min(most) as usize * 64);
            }
            _ => {}
        }
    }

    fn delete(&mut self, key: &[u8]) {
        let Some(value) = self.values.remove(key) else { return };
        value.free();
        if *PLANTED == Bug::DoubleFree && value.len == 5 {
            self.deleted = Some(value);
        }
    }

    /// The selected value, unless it has been deleted and `careless` is not the planted bug.
    fn selection(&self, careless: Bug) -> Option<*mut u8> {
        self.selected
            .filter(|&start| *PLANTED == careless || self.values.values().any(|value| value.start == start))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.values.values().chain(&self.deleted).for_each(|value| value.free());
        black_box(&self.replies);
    }
}

fn log(key: &[u8]) {
    let mut line = [0u8; 20];
    let len = key.len().min(line.len() + usize::from(*PLANTED == Bug::StackOverflow));
    // SAFETY: the line has room, but for the planted bug.
    unsafe { black_box(line.as_mut_ptr()).copy_from_nonoverlapping(key.as_ptr(), len) };
    black_box(&line);
}
