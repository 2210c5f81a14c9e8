//! A private heap beside a model of what it holds. The tests and `fuzz/targets/actions.rs` drive it.

mod misuse;
#[cfg(fuzzing)]
pub(crate) mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::vec::Vec;

pub(super) use misuse::Misuse;

use super::Heap;
use crate::block::Context;
use crate::block::{Block, Claim, Kind, Lookup, Request, Resize};
use crate::home::Caller;
use crate::home::slab::Cache;
use crate::home::slab::quick::in_any_shape as quick;
use crate::options::{Options, Profile};
use crate::report::{Failure, Violation};

#[derive(Clone, Debug)]
pub(super) enum Action {
    Allocate { size: usize, align_log2: u32, zeroed: bool, count: usize },
    Resize { which: usize, size: usize },
    Free { which: usize, count: usize },
    Trim,
    Reclaim,
    ChangeThread,
    NextInput,
    Misuse { misuse: Misuse, which: usize, at: usize },
}

pub(super) struct Model {
    pub(super) heap: &'static Heap,
    cache: Option<Cache>,
    /// How often the model has changed its thread.
    changes: usize,
    /// Each block's size, alignment and the byte that fills it.
    blocks: BTreeMap<usize, (usize, usize, u8)>,
    /// Bytes of blocks that were damaged on purpose, which the heap never uses again.
    spoiled: usize,
    spoiled_starts: BTreeSet<usize>,
}

fn contents(start: usize, size: usize) -> &'static mut [u8] {
    // SAFETY: the model passes only its live blocks, one at a time.
    unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) }
}

fn is_filled(start: usize, size: usize, byte: u8) -> bool {
    *contents(start, size) == *std::vec![byte; size]
}

/// In turn a cache that its thread keeps, none, and those of two cores.
fn cache_for(heap: &Heap, thread: usize) -> Option<Cache> {
    #[cfg(not(ravelin_without = "typed"))]
    if let Some(typed) = heap.modes.typed {
        return thread.is_multiple_of(2).then(|| typed.attach()).flatten();
    }
    match thread {
        0 => heap.slab.caches.for_new_thread(),
        _ if thread % 3 == 1 => None,
        _ => heap.slab.caches.of_core(thread % 3),
    }
}

impl Heap {
    pub(super) fn give_up_all(&self, caller: &mut Caller) {
        for home in self.homes() {
            home.give_up_addresses(caller, usize::MAX).unwrap();
        }
        self.space.unmap_unassigned();
    }
}

impl Model {
    /// The heap lives for good.
    pub(super) fn new(options: Options) -> Self {
        let heap = Heap::new(options.seed(1).resolve()).unwrap();
        let (blocks, spoiled_starts) = Default::default();
        Self { heap, cache: cache_for(heap, 0), changes: 0, blocks, spoiled: 0, spoiled_starts }
    }

    fn allocate(&mut self, request: Request) -> Result<usize, Failure> {
        let mut caller =
            Caller { context: Context::of_token(request.size as u64 % 5), ..Caller::with(self.cache) };
        let quick = self.cache.and_then(|cache| quick::allocate(cache, request));
        quick.map_or_else(|| self.heap.allocate(&mut caller, request), Ok)
    }

    fn free(&mut self, start: usize, claim: Claim) -> Result<(), Violation> {
        let (heap, quick) = (self.heap, self.cache.and_then(|cache| quick::free(cache, start, claim)));
        quick.map_or_else(|| heap.free(&mut Caller::with(self.cache), start, claim), Ok)?;
        assert!(!matches!(heap.look_up(start), Lookup::Live(_)));
        Ok(())
    }

    fn adopt(&mut self, start: usize, size: usize, align: usize) {
        assert_eq!(start % align, 0);
        assert_eq!(self.heap.look_up(start), Lookup::Live(Block { start, size }));
        let before = self.blocks.range(..=start + size).next_back();
        assert!(before.is_none_or(|(other, (size, ..))| other + size < start), "overlap at {start:#x}");
        let byte = (start >> 4) as u8 | 1;
        contents(start, size).fill(byte);
        self.blocks.insert(start, (size, align, byte));
    }

    fn pick(&mut self, which: usize) -> Option<(usize, usize, usize, u8)> {
        self.take(*self.blocks.keys().nth(which.checked_rem(self.blocks.len())?)?)
    }

    fn take(&mut self, start: usize) -> Option<(usize, usize, usize, u8)> {
        let (size, align, byte) = self.blocks.remove(&start)?;
        assert!(is_filled(start, size, byte));
        Some((start, size, align, byte))
    }

    fn resize(&mut self, which: usize, size: usize) {
        let Some((mut start, old_size, align, byte)) = self.pick(which) else { return };
        let (claim, request) =
            (Claim::sized(Kind::Rust, old_size, align), Request::new(Kind::Rust, size, align));
        if self.heap.try_resize(start, claim, request).unwrap() != Resize::Done {
            let moved = self.allocate(request.growing()).unwrap();
            // SAFETY: both blocks are the model's.
            unsafe { self.heap.transfer(start, moved, size.min(old_size)) };
            self.free(start, claim).unwrap();
            start = moved;
        }
        assert!(is_filled(start, size.min(old_size), byte));
        self.adopt(start, size, align);
    }

    pub(super) fn apply(&mut self, action: Action) {
        match action {
            Action::Allocate { size, align_log2, zeroed, count } => {
                let request = Request::new(Kind::Rust, size, 1 << align_log2);
                for _ in 0..count.min(1 + 100_000 / (size + (1 << align_log2))) {
                    let start = self.allocate(if zeroed { request.zeroed() } else { request }).unwrap();
                    let is_wiped =
                        self.heap.config.settings.wipe && self.heap.config.settings.profile != Profile::Fuzz;
                    assert!(!(zeroed || is_wiped) || is_filled(start, size, 0));
                    self.adopt(start, size, 1 << align_log2);
                }
            }
            Action::Resize { which, size } => self.resize(which, size),
            Action::Free { which, count } => {
                let (first, step) = (which.checked_rem(self.blocks.len()).unwrap_or(0), 1 + which % 3);
                for start in
                    self.blocks.keys().copied().skip(first).step_by(step).take(count).collect::<Vec<_>>()
                {
                    let Some((start, size, align, _)) = self.take(start) else { break };
                    self.free(start, Claim::sized(Kind::Rust, size, align)).unwrap();
                }
            }
            Action::Trim => _ = self.heap.trim(&mut Caller::with(self.cache)).unwrap(),
            Action::Reclaim => self.heap.give_up_all(&mut Caller::with(self.cache)),
            Action::ChangeThread => {
                // Nobody else reaches the magazines of a cache that a thread keeps.
                if self.changes == 0 || self.heap.config.settings.profile == Profile::Typed {
                    self.heap.slab.policy.drain(&mut Caller::with(self.cache));
                }
                #[cfg(not(ravelin_without = "typed"))]
                if let Some((typed, cache)) = self.heap.modes.typed.zip(self.cache) {
                    // SAFETY: the cache is replaced next.
                    unsafe { typed.detach(cache) };
                }
                self.changes += 1;
                self.cache = cache_for(self.heap, self.changes);
            }
            Action::NextInput =>
            {
                #[cfg(not(ravelin_without = "fuzz"))]
                if let Some(fuzz) = self.heap.modes.fuzz {
                    fuzz.end_input(&mut |violation, _| panic!("{violation}"));
                    fuzz.begin_input(&mut |violation, _| panic!("{violation}"));
                }
            }
            Action::Misuse { misuse, which, at } => self.commit(misuse, which, at),
        }
    }

    pub(super) fn assert_sound(&self) {
        self.heap.verify(&mut |violation| panic!("{violation}"));
        let mut stats = crate::stats::Stats::default();
        self.heap.count(&mut stats);
        assert_eq!(stats.live_blocks, self.blocks.len());
        assert_eq!(stats.live_bytes, self.blocks.values().map(|block| block.0).sum::<usize>());
        assert!(self.heap.totals().held >= stats.live_bytes);
    }
}
