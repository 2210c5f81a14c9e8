//! Reads gperftools' text format, which the library writes.

use super::samples::{Amount, Samples};
use crate::status::memory::Mapping;
use crate::status::published::address;

pub const START: &str = "heap profile:";

pub fn read(text: &str) -> Result<Samples, String> {
    let (stacks, mappings) =
        text.split_once("\nMAPPED_LIBRARIES:").ok_or("it ends before its list of files")?;
    let mut samples =
        Samples { mappings: mappings.lines().filter_map(Mapping::of_line).collect(), ..Samples::default() };
    samples.mappings.sort_by_key(|mapping| mapping.range.start);
    for (number, line) in (1..).zip(stacks.lines()).skip(1).filter(|(_, line)| !line.trim().is_empty()) {
        let (stack, amount) = sample(line).ok_or(format!("line {number} is no sample"))?;
        *samples.stacks.entry(stack).or_default() += amount;
    }
    Ok(samples)
}

/// Reads `BLOCKS: BYTES [0: 0] @ ADDRESS...`.
fn sample(line: &str) -> Option<(Vec<u64>, Amount)> {
    let (figures, stack) = line.split_once('@')?;
    let (blocks, bytes) = figures.split_once('[')?.0.split_once(':')?;
    let amount = Amount { blocks: blocks.trim().parse().ok()?, bytes: bytes.trim().parse().ok()? };
    Some((stack.split_whitespace().map(address).collect::<Option<_>>()?, amount))
}
