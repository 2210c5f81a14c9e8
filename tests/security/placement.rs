//! Statistics of where blocks go. The seeds are fixed, and the limits wide enough for any other.

use std::alloc::GlobalAlloc;
use std::collections::HashMap;
use std::io::Read;
use std::os::fd::AsRawFd;

use ravelin::Ravelin;
use ravelin_test_support::{compile, on_ravelin, run};

use crate::child::in_children;
use crate::survey::{Survey, layout, trace};

const GRANULE: usize = 64 << 10;

/// Minus the logarithm of the chance that two samples are equal, which is at most Shannon's entropy.
fn collision_entropy(samples: &[usize]) -> f64 {
    let mut seen = HashMap::new();
    let mut equal_pairs = 0;
    for sample in samples {
        let earlier = seen.entry(sample).or_insert(0);
        equal_pairs += *earlier;
        *earlier += 1;
    }
    ((samples.len() * (samples.len() - 1) / 2) as f64 / f64::from(equal_pairs)).log2()
}

/// For each of some sizes. The place of a sub-bag does not count, only the place within it.
fn entropies(state: &str, options: &str) -> Vec<f64> {
    const SIZES: [&str; 6] = ["16", "64", "1000", "5000", "40000", "2000000"];
    let program = compile("tests/programs/security/next_address.c", &[]);
    let outcome = run(on_ravelin(program, &format!("seed=1,{options}")).args([state, "300"]).args(SIZES));
    let addresses: Vec<usize> =
        outcome.assert_clean().stdout.split_whitespace().flat_map(str::parse).collect();
    assert_eq!(addresses.len(), 300 * SIZES.len());
    let column = |index| addresses.iter().skip(index).step_by(SIZES.len()).map(|address| address % GRANULE);
    (0..SIZES.len()).map(|index| collision_entropy(&column(index).collect::<Vec<_>>())).collect()
}

#[test]
fn a_new_address_has_its_bits_of_entropy_from_the_first_allocation_on() {
    for (state, options, bits) in [
        ("first", "", 6.0),
        ("thread", "", 6.0),
        ("warm", "", 6.0),
        ("warm", "entropy=8,offset_reserve=25", 8.0),
        ("warm", "profile=lean", 5.0),
        ("warm", "profile=strict", 8.0),
    ] {
        let measured = entropies(state, options);
        assert!(measured.iter().all(|&entropy| entropy > bits - 0.5), "{state} {options}: {measured:?}");
    }
    assert_eq!(entropies("warm", "entropy=0,candidates=1,offset_reserve=0,min_offsets=1")[0], 0.0);
}

/// Pearson's test that all of `cells` values are equally likely, at about five standard deviations.
#[track_caller]
fn assert_uniform(values: impl Iterator<Item = usize>, cells: usize) {
    let mut counts = vec![0.0; cells];
    values.for_each(|value| counts[value] += 1.0);
    let expected = counts.iter().sum::<f64>() / cells as f64;
    let chi_square: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    let freedom = (cells - 1) as f64;
    assert!(chi_square < freedom + 5.0 * (2.0 * freedom).sqrt() + 15.0, "{chi_square} for {cells} cells");
}

#[test]
fn offsets_are_uniform_and_independent_of_the_past() {
    let outcomes = in_children(&["seed=1", "seed=2,portable", "seed=3,profile=strict"], || {
        for size in [16, 64, 200, 1000] {
            let places = trace(size, 100_000);
            let Survey { offsets, .. } = Survey::of(size, &places);
            assert!(offsets >= if size < 1000 { 2 } else { 16 }, "{size} has {offsets}");
            assert_uniform(places.iter().map(|place| place.offset), offsets);

            let mut last = HashMap::new();
            let in_one_slot = places
                .iter()
                .filter_map(|place| Some(last.insert(place.slot, place.offset)? * offsets + place.offset));
            assert_uniform(in_one_slot, offsets * offsets);
            let in_turn = places.chunks_exact(2).map(|pair| pair[0].offset * offsets + pair[1].offset);
            assert_uniform(in_turn, offsets * offsets);
        }
    });
    outcomes.iter().for_each(|outcome| _ = outcome.assert_clean());
}

#[test]
fn a_freed_slot_waits_for_its_delay() {
    let outcomes = in_children(&["delay=20", "delay=100", "delay=0"], || {
        print!("{}", Survey::of(16, &trace(16, 50_000)).delay);
    });
    let delays: Vec<usize> = outcomes.iter().map(|outcome| outcome.stdout.parse().unwrap()).collect();
    assert!(delays[0] >= 20 && delays[1] >= 100 && delays[2] < 20, "{delays:?}");
}

/// Allocates the sizes in turn, and returns each block's address and size, in address order.
fn populate(sizes: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    // SAFETY: no size is zero.
    let mut blocks: Vec<_> =
        sizes.map(|size| (unsafe { Ravelin.alloc(layout(size)) }.addr(), size)).collect();
    blocks.sort_unstable();
    blocks
}

#[test]
fn sizes_interleave_in_the_address_space() {
    const SIZES: [usize; 4] = [48, 400, 3000, 20_000];
    let outcomes = in_children(&["seed=1", "seed=2,profile=lean", "seed=3,profile=strict"], || {
        let round = SIZES.into_iter().flat_map(|size| std::iter::repeat_n(size, 20_000 / size));
        let mut runs = populate((0..100).flat_map(|_| round.clone()));
        runs.dedup_by_key(|block| block.1);
        for half in runs.chunks(runs.len().div_ceil(2)) {
            for size in SIZES {
                assert!(half.iter().filter(|block| block.1 == size).count() >= 2, "{size}: {runs:x?}");
            }
        }
    });
    outcomes.iter().for_each(|outcome| _ = outcome.assert_clean());
}

#[test]
fn guards_follow_the_stated_share_of_sub_bags() {
    let all_options = ["seed=2,guard_rate=0", "seed=3", "seed=4,guard_markers=off", "seed=5,guard_rate=50"];
    let outcomes = in_children(&all_options, || {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut faults = |address: usize| {
            // SAFETY: the kernel checks the address.
            let written = unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) };
            written != 1 || reader.read_exact(&mut [0]).is_err()
        };
        let blocks = populate(std::iter::repeat_n(30_000, 4000));
        let gaps = blocks.windows(2).map(|pair| pair[0].0.next_multiple_of(GRANULE)..pair[1].0);
        print!("{}", gaps.filter(|gap| gap.clone().step_by(GRANULE).any(&mut faults)).count());
    });
    let guards: Vec<f64> = outcomes.iter().map(|outcome| outcome.stdout.parse().unwrap()).collect();
    // A full-grown sub-bag has seven such slots.
    let (all, none) = (4000.0 / 7.0, guards[0]);
    assert!(none < all / 20.0, "{guards:?}");
    for (count, share) in guards[1..].iter().zip([0.1_f64, 0.1, 0.5]) {
        let tolerance = 4.5 * (share * (1.0 - share) / all).sqrt();
        assert!(((count - none) / (all - none) - share).abs() < tolerance, "{guards:?}");
    }
}
