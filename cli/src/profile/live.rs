//! Reads the samples of a running process: see `Samples::layout` in the library.
//!
//! The process is not stopped, so a sample that changes meanwhile may be missed. It may write anything
//! there, so every length is bounded.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use super::samples::{Amount, Samples};
use crate::failure::Failure;
use crate::status::memory::{Mapping, Memory};
use crate::status::published::{Published, address, value_of};

/// The words of a sample before its stack: the block's address, its size, and a link.
const HEAD: u64 = 3;

const MOST_CHUNKS: u64 = 1 << 16;
const MOST_IN_CHUNK: u64 = 1 << 12;
const MOST_FRAMES: u64 = 1 << 8;

pub fn read(pid: u32) -> Result<Samples, Failure> {
    let unreadable = |error: io::Error| {
        Failure::own(match error.kind() {
            io::ErrorKind::NotFound => {
                format!("no program runs under the number {pid}\n  for a file of that name, write ./{pid}")
            }
            _ => format!("cannot read the memory of {pid}, which takes the right to trace it: {error}"),
        })
    };
    let (mappings, memory) =
        (Mapping::all_of(pid).map_err(unreadable)?, Memory::of(pid).map_err(unreadable)?);
    let heaps = Published::all_in(&memory, &mappings);
    let mut samples = Samples { mappings, ..Samples::default() };
    let layouts: Vec<_> = heaps.iter().filter_map(|heap| value_of(&heap.facts, "samples")).collect();
    if layouts.is_empty() {
        let is_sampling =
            |heap: &Published| value_of(&heap.options, "heap_sample").is_some_and(|period| period != "0");
        return Err(Failure::own(match &heaps[..] {
            [] => format!("Ravelin does not serve {pid}\n  start it with `ravelin run -o heap_sample=512k`"),
            heaps if heaps.iter().any(is_sampling) => format!(
                "the Ravelin in {pid} is too old to show its samples\n  give this command the file that `heap_profile` writes"
            ),
            _ => format!("{pid} takes no samples\n  start it with RAVELIN_OPTIONS=heap_sample=512k"),
        }));
    }
    for layout in layouts {
        add(&mut samples, &memory, layout)
            .ok_or_else(|| Failure::own(format!("cannot read the samples of {pid}: has it ended?")))?;
    }
    let used: Vec<String> = samples.files().into_iter().map(Into::into).collect();
    for path in used {
        let own = samples.mappings.iter().filter(|mapping| mapping.path == path);
        let found = own.clone().next().and_then(|mapping| reachable(pid, mapping));
        if found.is_none() {
            writeln!(
                io::stderr(),
                "ravelin: warning: {path} cannot be read, so its functions have no names"
            )?;
        }
        for mapping in samples.mappings.iter_mut().filter(|mapping| mapping.path == path) {
            mapping.path = found.clone().unwrap_or_else(|| path.clone());
        }
    }
    Ok(samples)
}

fn add(samples: &mut Samples, memory: &Memory, layout: &str) -> Option<()> {
    let mut fields = layout.split(' ');
    let table = address(fields.next()?)?;
    let mut number = |most: u64| fields.next()?.parse().ok().filter(|number| (1..=most).contains(number));
    let (chunks, in_chunk, frames, period) =
        (number(MOST_CHUNKS)?, number(MOST_IN_CHUNK)?, number(MOST_FRAMES)?, number(u64::MAX)?);
    for chunk in memory.words(table, chunks)?.into_iter().take_while(|&chunk| chunk != 0) {
        for sample in memory.words(chunk, in_chunk * (HEAD + frames))?.chunks((HEAD + frames) as usize) {
            if let &[(1..), size @ (1..), _, ref stack @ ..] = sample {
                // A block was chosen with odds of its size to the period, so it stands for that many bytes.
                let bytes = size.max(period);
                let stack = stack.iter().copied().take_while(|&address| address != 0).collect();
                *samples.stacks.entry(stack).or_default() +=
                    Amount { blocks: bytes.saturating_add(size / 2) / size, bytes };
            }
        }
    }
    Some(())
}

/// A path to the very file that is mapped, which may lie in a container, or have been replaced by an upgrade.
fn reachable(pid: u32, mapping: &Mapping) -> Option<String> {
    let Mapping { path, range, inode, .. } = mapping;
    let within = format!("/proc/{pid}/root{path}");
    let by_address = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
    let paths = [path.clone(), within.clone(), format!("/proc/{pid}/exe"), by_address];
    let is_it = |path: &String| {
        fs::File::open(path).and_then(|file| file.metadata()).is_ok_and(|file| file.ino() == *inode)
    };
    // Some file systems give a mapping another number than its file.
    paths.into_iter().find(is_it).or_else(|| fs::File::open(&within).is_ok().then_some(within))
}
