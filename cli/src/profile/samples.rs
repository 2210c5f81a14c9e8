//! From stacks of addresses to the functions that hold memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::AddAssign;

use crate::elf;
use crate::logs::report::Frame;
use crate::logs::symbols::{Call, Symbols};
use crate::status::memory::Mapping;

/// How the names of the allocator's own functions start.
const ALLOCATOR: [&str; 8] = [
    "ravelin::",
    "<ravelin::",
    "ravelin_",
    "__rust_alloc",
    "__rust_realloc",
    "__rustc::__rust_",
    "__rg_",
    "operator new",
];
const C_ALLOCATOR: [&str; 7] =
    ["malloc", "calloc", "realloc", "reallocarray", "aligned_alloc", "posix_memalign", "memalign"];

/// Standard libraries allocate for their callers. The file tells best, since an inlined function may have no
/// namespace, or its caller's name.
const STANDARD_FOLDERS: [&str; 6] = [
    "/include/c++/",
    "/library/alloc/src/",
    "/library/core/src/",
    "/library/std/src/",
    "/rust/deps/",
    "/hashbrown-",
];
const STANDARD_NAMES: [&str; 5] = ["std::", "__gnu_cxx::", "alloc::", "core::", "hashbrown::"];
const STANDARD_MODULES: [&str; 6] =
    ["libc.so", "libc-2.", "libstdc++.so", "libc++.so", "ld-linux", "ld-musl"];

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub blocks: u64,
    pub bytes: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// The memory that one stack holds. It starts at the function that asked for the memory.
pub struct Holding {
    pub amount: Amount,
    pub calls: Vec<Call>,
}

#[derive(Default)]
pub struct Samples {
    /// By return addresses, innermost first.
    pub stacks: HashMap<Vec<u64>, Amount>,
    /// In the order of their addresses.
    pub mappings: Vec<Mapping>,
}

impl Samples {
    fn mapping_at(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings
            .get(index)
            .filter(|mapping| mapping.range.contains(&address) && !mapping.path.is_empty())
            .map(|_| index)
    }

    /// The files that the stacks pass through.
    pub fn files(&self) -> BTreeSet<&str> {
        let indices = self.stacks.keys().flatten().filter_map(|&address| self.mapping_at(address));
        indices.map(|index| self.mappings[index].path.as_str()).collect()
    }

    /// What a mapping's addresses are above those in its file. The file's first page is mapped lowest.
    fn bias(&self, index: usize) -> u64 {
        let own = &self.mappings[index];
        let first = self.mappings[..=index].iter().rfind(|other| other.path == own.path && other.offset == 0);
        let start = first.map_or(own.range.start.wrapping_sub(own.offset), |first| first.range.start);
        start.wrapping_sub(elf::lowest_address(own.path.as_ref()).unwrap_or(0))
    }

    pub fn named(&self, symbols: &mut Symbols) -> Vec<Holding> {
        let mut biases = HashMap::new();
        let mut frame_of = |return_address: u64| {
            let address = return_address.wrapping_sub(1);
            let (module, bias) = self.mapping_at(address).map_or((String::new(), 0), |index| {
                (self.mappings[index].path.clone(), *biases.entry(index).or_insert_with(|| self.bias(index)))
            });
            Frame { module, offset: address.wrapping_sub(bias), build_id: None }
        };
        let addresses: BTreeSet<u64> = self.stacks.keys().flatten().copied().collect();
        let frames: HashMap<u64, Frame> =
            addresses.into_iter().map(|address| (address, frame_of(address))).collect();
        symbols.learn(frames.values());

        let mut holdings: BTreeMap<Vec<Call>, Amount> = BTreeMap::new();
        for (stack, &amount) in &self.stacks {
            let mut calls = Vec::new();
            for frame in stack.iter().map(|address| &frames[address]) {
                // Without a name, only the offset tells one caller from another.
                let tell = |call: &Call| match call.is_named() {
                    true => call.clone(),
                    false => Call { function: format!("{:#x}", frame.offset), ..call.clone() },
                };
                calls.extend(symbols.calls(frame).iter().map(tell));
            }
            calls.drain(..first_own(&calls));
            *holdings.entry(calls).or_default() += amount;
        }
        holdings.into_iter().map(|(calls, amount)| Holding { amount, calls }).collect()
    }
}

/// Where the program's own code starts, above the allocator and the standard libraries.
fn first_own(calls: &[Call]) -> usize {
    let is_allocator = |call: &Call| {
        ALLOCATOR.iter().any(|start| call.function.starts_with(start))
            || C_ALLOCATOR.contains(&&*call.function)
            || call.module.starts_with("libravelin")
    };
    let above =
        calls.iter().rposition(is_allocator).map_or(0, |last| last + 1).min(calls.len().saturating_sub(1));
    above + calls[above..].iter().position(|call| !is_standard(call)).unwrap_or(0)
}

pub fn is_standard(call: &Call) -> bool {
    let name = call.function.trim_start_matches('<');
    STANDARD_MODULES.iter().any(|start| call.module.starts_with(start))
        || match &call.place {
            Some(place) => STANDARD_FOLDERS.iter().any(|folder| place.contains(folder)),
            None => name == "_start" || STANDARD_NAMES.iter().any(|start| name.starts_with(start)),
        }
}
