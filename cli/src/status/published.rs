//! Reads what a process's heap has published about itself: see `src/global/status.rs`.
//!
//! The process may write anything there, so every length is bounded and all text is made printable.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::logs::report::printable;

const MAGIC: &[u8; 16] = b"\x7fravelin status\x01";
const LONGEST_TEXT: u64 = 64 << 10;
/// More than the initialised data of any program.
const LONGEST_DATA: u64 = 64 << 20;

pub struct Mapping {
    pub range: Range<u64>,
    is_data: bool,
    /// Empty where there is no file.
    pub path: String,
}

impl Mapping {
    pub fn all_of(pid: u32) -> io::Result<Vec<Self>> {
        let maps = fs::read(format!("/proc/{pid}/maps"))?;
        Ok(String::from_utf8_lossy(&maps).lines().filter_map(Self::of_line).collect())
    }

    fn of_line(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let is_data = fields.next()? == "rw-p";
        let path = fields.nth(3).map(str::trim_start).filter(|path| path.starts_with('/'));
        Some(Self { range, is_data, path: printable(path.unwrap_or_default()) })
    }
}

/// Each list has names and values.
#[derive(Default)]
pub struct Published {
    /// The file that holds the heap's code.
    pub file: String,
    pub facts: Vec<(String, String)>,
    pub options: Vec<(String, String)>,
    pub fallbacks: Vec<(String, String)>,
    pub counters: Vec<(String, u64)>,
}

impl Published {
    /// A process may have several heaps, such as a preloaded one and that of a Rust plug-in.
    pub fn all_of(pid: u32, mappings: &[Mapping]) -> io::Result<Vec<Self>> {
        let memory = Memory(File::open(format!("/proc/{pid}/mem"))?);
        let is_code = |path: &str| mappings.iter().any(|other| other.path == path && !other.is_data);
        let candidates =
            mappings.iter().filter(|data| data.is_data && !data.path.is_empty() && is_code(&data.path));
        Ok(candidates.flat_map(|mapping| memory.heaps_in(mapping)).collect())
    }

    pub fn counter(&self, name: &str) -> u64 {
        value_of(&self.counters, name).copied().unwrap_or(0)
    }
}

pub fn value_of<'a, T>(list: &'a [(String, T)], name: &str) -> Option<&'a T> {
    list.iter().find(|(known, _)| known == name).map(|(_, value)| value)
}

pub fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

struct Memory(File);

impl Memory {
    fn read(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        let read = self.0.read_at(&mut bytes, address).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(self.read(address, 8)?.try_into().ok()?))
    }

    fn heaps_in(&self, mapping: &Mapping) -> Vec<Published> {
        let Range { start, end } = mapping.range;
        let data = self.read(start, (end - start).min(LONGEST_DATA)).unwrap_or_default();
        let places = (start..).zip(data.windows(MAGIC.len())).step_by(8);
        let anchors = places.filter(|&(at, bytes)| bytes == MAGIC && self.word(at + 16) == Some(at));
        anchors.filter_map(|(at, _)| self.heap_at(at, &mapping.path)).collect()
    }

    fn heap_at(&self, anchor: u64, file: &str) -> Option<Published> {
        let text = self.read(self.word(anchor + 24)?, self.word(anchor + 32)?.min(LONGEST_TEXT))?;
        let mut heap = Published { file: file.into(), ..Published::default() };
        for line in String::from_utf8_lossy(&text).lines().map(printable) {
            let [kind, name, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
            match kind {
                "fact" => heap.facts.push((name.into(), value.into())),
                "option" => heap.options.push((name.into(), value.into())),
                "fallback" => heap.fallbacks.push((name.into(), value.into())),
                "counter" => heap.counters.push((name.into(), self.word(address(value)?)?)),
                _ => {}
            }
        }
        Some(heap)
    }
}
