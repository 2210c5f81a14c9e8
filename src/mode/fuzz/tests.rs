//! Inputs on private heaps.

use std::vec::Vec;

use rand_core::RngCore;

use super::Fuzz;
use super::period::Leftovers;
use crate::block::{Block, Claim, Kind, Lookup, Request};
use crate::heap::Heap;
use crate::home::Caller;
use crate::options::{Options, Profile};
use crate::report::{Failure, Violation};

/// Collects what is found, and what noticed it.
struct Harness {
    heap: &'static Heap,
    fuzz: &'static Fuzz,
    found: Vec<(Violation, &'static str)>,
}

const CHECK: &str = "the check after the input";
const SIZES: [usize; 7] = [0, 1, 24, 48, 1000, 300_000, 3 << 20];

fn peek(address: usize) -> u8 {
    // SAFETY: the tests stay within chunks, which are theirs alone.
    unsafe { (address as *const u8).read_volatile() }
}

fn poke(address: usize, byte: u8) {
    // SAFETY: as above.
    unsafe { (address as *mut u8).write_volatile(byte) }
}

impl Harness {
    fn new(options: Options) -> Self {
        let heap = Heap::new(options.profile(Profile::Fuzz).resolve()).unwrap();
        Self { heap, fuzz: heap.modes.fuzz.unwrap(), found: Vec::new() }
    }

    fn malloc(&self, size: usize) -> Block {
        Block { start: self.heap.allocate(&mut Caller::with(None), Request::malloc(size)).unwrap(), size }
    }

    fn free(&mut self, block: Block) {
        let outcome = self.heap.free(&mut Caller::with(None), block.start, Claim::unsized_of(Kind::Malloc));
        self.found.extend(outcome.err().map(|violation| (violation, "free")));
    }

    fn input<R>(&mut self, test: impl FnOnce(&mut Self) -> R) -> (R, Leftovers) {
        self.found.clear();
        self.fuzz.begin_input(&mut |violation, by| self.found.push((violation, by)));
        let result = test(self);
        (result, self.fuzz.end_input(&mut |violation, by| self.found.push((violation, by))))
    }
}

#[test]
fn damage_near_a_block_that_is_never_freed_is_blamed_on_its_input() {
    let mut harness = Harness::new(Options::new());
    for size in SIZES {
        for offset in [-32, -1, size as isize, size as isize + 31] {
            let ((block, at), _) = harness.input(|harness| {
                let block = harness.malloc(size);
                poke(block.start.wrapping_add_signed(offset), 0);
                (block, block.start.wrapping_add_signed(offset))
            });
            assert_eq!(harness.found, [(Violation::of_damage_near(block, at), CHECK)]);
        }
    }
}

#[test]
fn a_write_after_free_is_blamed_on_its_input_whenever_the_block_was_made() {
    let mut harness = Harness::new(Options::new());
    for (size, made) in [1, 24, 300_000].into_iter().flat_map(|size| (0..3).map(move |made| (size, made))) {
        let older = [None, Some(harness.malloc(size)), Some(harness.input(|harness| harness.malloc(size)).0)];
        let (block, _) = harness.input(|harness| {
            let block = older[made].unwrap_or_else(|| harness.malloc(size));
            harness.free(block);
            for _ in 0..50 {
                harness.free(harness.malloc(size));
            }
            poke(block.end() - 1, 0);
            block
        });
        assert_eq!(harness.found, [(Violation::WriteAfterFree { block, at: block.end() - 1 }, CHECK)]);
    }
}

#[test]
fn copying_too_much_between_equal_blocks_shows() {
    let mut harness = Harness::new(Options::new());
    harness.input(|harness| poke(harness.malloc(24).end(), peek(harness.malloc(24).end())));
    assert!(matches!(harness.found[..], [(Violation::Overflow { .. }, CHECK)]));
}

#[test]
fn new_memory_is_filled_unless_it_must_be_zero() {
    let mut harness = Harness::new(Options::new().fuzz_fill(7));
    for size in SIZES.into_iter().skip(1) {
        for (request, fill) in [(Request::malloc(size), 7), (Request::malloc(size).zeroed(), 0)] {
            harness.input(|harness| {
                let start = harness.heap.allocate(&mut Caller::with(None), request).unwrap();
                assert!((0..size.min(1 << 20)).all(|offset| peek(start + offset) == fill));
                harness.free(Block { start, size });
            });
        }
    }
}

/// Random calls with one stray write, near or far. Returns what was found, without addresses.
fn verdict(harness: &mut Harness, seed: u128) -> Vec<(core::mem::Discriminant<Violation>, Option<usize>)> {
    let mut random = rand_pcg::Pcg64Mcg::new(seed * 2 + 1);
    let mut below = |count: usize| random.next_u32() as usize % count;
    let (live, _) = harness.input(|harness| {
        let mut live: Vec<_> = (0..2 + below(30)).map(|_| harness.malloc(below(100))).collect();
        let victim = live[below(live.len())];
        for _ in 0..below(live.len()) {
            harness.free(live.swap_remove(below(live.len())));
        }
        poke(victim.start + below(600), 0x80 | below(128) as u8);
        live
    });
    let found = harness
        .found
        .iter()
        .map(|(bug, _)| (core::mem::discriminant(bug), bug.block().map(|block| block.size)));
    let found = found.collect();
    harness.input(|harness| {
        for block in live {
            harness.free(block);
        }
    });
    found
}

#[test]
fn an_input_has_the_same_verdict_alone_as_after_others() {
    let (mut campaign, mut caught) = (Harness::new(Options::new()), 0);
    for seed in 0..300 {
        // What the fuzzer keeps between inputs.
        campaign.malloc(seed as usize % 100);
        let in_campaign = verdict(&mut campaign, seed);
        assert_eq!(in_campaign, verdict(&mut Harness::new(Options::new()), seed), "input {seed}");
        if !in_campaign.is_empty() {
            // A finding ends a campaign. The next one starts with a heap that was used in another order.
            caught += 1;
            campaign = Harness::new(Options::new());
            campaign.input(|harness| {
                let blocks: Vec<_> = (0..997).map(|size| harness.malloc(size % 100)).collect();
                for index in 0..997 {
                    harness.free(blocks[index * 31 % 997]);
                }
            });
        }
    }
    assert!((50..250).contains(&caught), "{caught}: the test needs both verdicts");
}

#[test]
fn an_input_gets_the_same_slots_whatever_was_freed_or_kept_meanwhile() {
    let mut harness = Harness::new(Options::new());
    let mut layout = |stride: usize| {
        harness.malloc(1000);
        let several_chunks = |harness: &mut Harness| {
            let blocks: Vec<_> = (0..997).map(|_| harness.malloc(1000)).collect();
            for index in 0..997 {
                harness.free(blocks[index * stride % 997]);
            }
            blocks
        };
        harness.input(several_chunks).0
    };
    let first = layout(1);
    assert!([331, 996, 1].into_iter().all(|stride| layout(stride) == first));
}

#[test]
fn paint_follows_the_seed_and_not_earlier_blocks() {
    let paints =
        |harness: &mut Harness| harness.input(|harness| SIZES.map(|size| peek(harness.malloc(size).end()))).0;
    let mut harness = Harness::new(Options::new());
    let first = paints(&mut harness);
    assert_eq!(paints(&mut harness), first);
    assert_ne!(paints(&mut Harness::new(Options::new().seed(2))), first);
    let mut unseeded = Harness::new(Options::new().seed(0));
    assert_eq!(paints(&mut Harness::new(Options::new().seed(unseeded.fuzz.seed))), paints(&mut unseeded));
}

#[test]
fn a_small_input_patrols_a_bounded_part_of_a_big_heap() {
    for (kept, inputs, is_sure) in [(32, 1, true), (3200, 100, false)] {
        let mut harness = Harness::new(Options::new());
        let (blocks, _) = harness.input(|harness| (0..kept).map(|_| harness.malloc(24)).collect::<Vec<_>>());
        poke(blocks[kept - 1].end(), 0);
        let needed = (1..=200).find(|_| !(harness.input(|_| ()), &harness.found).1.is_empty());
        assert_eq!((needed, harness.found[0].1 == CHECK), (Some(inputs), is_sure));
    }
}

#[test]
fn a_write_through_an_earlier_inputs_pointer_is_noted_but_not_blamed() {
    let mut harness = Harness::new(Options::new());
    let churn = |harness: &mut Harness| {
        let block = harness.malloc(24);
        harness.free(block);
        block
    };
    let (block, _) = harness.input(churn);
    poke(block.start, 0);
    assert_eq!(harness.input(churn).1.unclaimed, Some(Violation::WriteAfterFree { block, at: block.start }));
    assert_eq!(harness.found, []);
}

#[test]
fn the_cap_is_on_what_the_input_holds() {
    let mut harness = Harness::new(Options::new().memory_limit(10 << 20));
    harness.malloc(6 << 20);
    harness.input(|harness| harness.malloc(6 << 20));
    assert_eq!(harness.found, []);
    harness.input(|harness| {
        for _ in 0..5 {
            harness.free(harness.malloc(6 << 20));
        }
        harness.malloc(6 << 20);
        for size in [6 << 20, usize::MAX] {
            assert_eq!(
                harness.heap.allocate(&mut Caller::with(None), Request::malloc(size)),
                Err(Failure::OverLimit)
            );
        }
    });
    assert_eq!(harness.found, [(Violation::Hoard { limit: 10 << 20 }, CHECK)]);
}

#[test]
fn a_long_input_reuses_memory_and_still_watches_it() {
    let mut harness = Harness::new(Options::new().quarantine(100_000));
    harness.input(|harness| {
        let churn =
            |harness: &mut Harness, count| (0..count).for_each(|_| harness.free(harness.malloc(1000)));
        churn(harness, 10_000);
        assert!(harness.heap.space.mapped() < 1 << 20);
        let block = harness.malloc(1000);
        harness.free(block);
        poke(block.start, 0);
        churn(harness, 100);
        assert_eq!(harness.found, [(Violation::WriteAfterFree { block, at: block.start }, "free")]);
    });
}

#[test]
fn idle_memory_goes_back_as_other_sizes_grow() {
    let mut harness = Harness::new(Options::new());
    let (first, _) = harness.input(|harness| harness.malloc(500_000));
    harness.input(|harness| harness.free(first));
    assert_eq!(harness.heap.look_up(first.start), Lookup::Freed(first));
    harness.input(|harness| harness.malloc(200 << 20));
    assert_eq!((harness.heap.look_up(first.start), peek(first.start)), (Lookup::Unused, 0));
}

#[test]
fn a_handler_that_interrupts_the_arena_is_served_by_the_rest_of_the_heap() {
    let mut harness = Harness::new(Options::new());
    let earlier = harness.malloc(24);
    let _interrupted = harness.fuzz.state.enter();
    let block = harness.malloc(24);
    assert_eq!(harness.heap.look_up(block.start), Lookup::Live(block));
    for block in [block, earlier] {
        harness.free(block);
    }
    assert_eq!(harness.found, []);
}
