//! Hides the allocator's coverage counters from libFuzzer.
//!
//! `cargo fuzz` instruments every crate, and libFuzzer clears and scans all counters for each input. Ravelin has
//! some 20,000, which would take half the time of a small target. Stable Rust cannot exempt a crate. But libFuzzer
//! accepts the counters in parts, and ignores a part that starts where the one before it did. So this registers all
//! but Ravelin's, the first part last, before the compiler's constructor offers the whole.

use core::ops::Range;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::vec::Vec;

use crate::sys::os::fuzzer::Coverage;
use crate::sys::os::module;

/// No function in these is generic over a program's code. Those of `api` are, and may have the test inlined.
const LAYERS: [&str; 12] = [
    "block", "config", "global", "heap", "home", "mode", "options", "report", "secret", "space", "sys",
    "unwind",
];

/// Each part costs about as much as scanning this many counters.
const LEAST_HIDDEN: usize = 128;

/// libFuzzer has room for 4,096, and each instrumented library needs one.
const MOST_PARTS: usize = 256;

/// A constructor. Without symbols or counters it does nothing, and fuzzing is only slower.
pub extern "C" fn hide_own_counters() {
    let Some(coverage) = Coverage::of_program() else { return };
    crate::global::before_main(|| {
        for part in parts_to_keep(&coverage, &own_functions()?).into_iter().rev() {
            coverage.register(part);
        }
        Some(())
    });
}

/// Indices of counters. The first part starts at zero, and none is empty.
fn parts_to_keep(coverage: &Coverage, own_functions: &[usize]) -> Vec<Range<usize>> {
    let (mut parts, mut is_own) = (std::vec![0..1], false);
    for (index, place) in coverage.places.iter().enumerate().skip(1) {
        if place.starts_function() {
            is_own = own_functions.binary_search(&place.address).is_ok();
        }
        let is_full = parts.len() == MOST_PARTS;
        match parts.last_mut() {
            _ if is_own => {}
            Some(last) if is_full || index - last.end < LEAST_HIDDEN => last.end = index + 1,
            _ => parts.push(index..index + 1),
        }
    }
    parts
}

/// The sorted addresses of the functions in [`LAYERS`], from the program's ELF symbol table.
fn own_functions() -> Option<Vec<usize>> {
    const SYMBOL_TABLE: u64 = 2;
    const FUNCTION: u64 = 2;
    let bias = module::containing(own_functions as *const () as usize)?.bias();
    let file = File::open("/proc/self/exe").ok()?;
    let bytes_at = |offset: u64| {
        let mut bytes = [0; 64];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let header = bytes_at(0)?;
    let section = |index: u64| bytes_at(field(&header, 40..48) + 64 * index);
    let mut sections = (0..field(&header, 60..62)).map_while(section);
    let symbols = sections.find(|section| field(section, 4..8) == SYMBOL_TABLE)?;
    let names = field(&section(field(&symbols, 40..44))?, 24..32);

    let (mut table, mut symbol, mut found) = (BufReader::new(&file), [0; 24], Vec::new());
    table.seek(SeekFrom::Start(field(&symbols, 24..32))).ok()?;
    for _ in 0..field(&symbols, 32..40) / 24 {
        table.read_exact(&mut symbol).ok()?;
        if field(&symbol, 4..5) & 0xf == FUNCTION && is_own_name(&bytes_at(names + field(&symbol, 0..4))?) {
            found.push(bias.wrapping_add(field(&symbol, 8..16) as usize));
        }
    }
    found.sort_unstable();
    Some(found)
}

fn field(bytes: &[u8], range: Range<usize>) -> u64 {
    bytes[range].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Whether a mangled name starts with a path into one of [`LAYERS`], as that of a function or of a trait's method.
fn is_own_name(name: &[u8]) -> bool {
    fn after<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
        text.strip_prefix(prefix.as_bytes())
    }
    fn skip(text: &[u8], skipped: fn(&u8) -> bool) -> &[u8] {
        &text[text.iter().take_while(|byte| skipped(byte)).count()..]
    }
    let in_layer = || {
        let path = match after(name, "_ZN") {
            Some(legacy) => {
                after(skip(legacy, u8::is_ascii_digit), "_$LT$ravelin..").or(after(legacy, "7ravelin"))?
            }
            // The first crate in a `v0` name is `Cs`, a hash, `_` and its own name.
            None => {
                let start = after(name, "_R")?.windows(2).position(|pair| pair == b"Cs")?;
                after(skip(&name[start + 2..], u8::is_ascii_alphanumeric), "_7ravelin")?
            }
        };
        LAYERS.iter().find_map(|layer| after(skip(path, u8::is_ascii_digit), layer))
    };
    in_layer().is_some()
}
