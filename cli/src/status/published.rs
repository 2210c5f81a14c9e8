//! Reads what a process's heap has published about itself: see `src/global/status.rs`.
//!
//! The process may write anything there, so every length is bounded and all text is made printable.

use std::ops::Range;

use super::memory::{Mapping, Memory};
use crate::elf::ANCHOR;
use crate::logs::report::printable;

const LONGEST_TEXT: u64 = 64 << 10;
/// More than the initialised data of any program.
const LONGEST_DATA: u64 = 64 << 20;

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
    pub fn all_in(memory: &Memory, mappings: &[Mapping]) -> Vec<Self> {
        let is_code = |path: &str| mappings.iter().any(|other| other.path == path && !other.is_data);
        let candidates =
            mappings.iter().filter(|data| data.is_data && !data.path.is_empty() && is_code(&data.path));
        candidates.flat_map(|mapping| memory.heaps_in(mapping)).collect()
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

impl Memory {
    fn heaps_in(&self, mapping: &Mapping) -> Vec<Published> {
        let Range { start, end } = mapping.range;
        let data = self.read(start, (end - start).min(LONGEST_DATA)).unwrap_or_default();
        let places = (start..).zip(data.windows(ANCHOR.len())).step_by(8);
        let anchors = places.filter(|&(at, bytes)| bytes == ANCHOR && self.word(at + 16) == Some(at));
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
