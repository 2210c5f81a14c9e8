//! `profile=typed` in a Rust program: call stacks through `RawVec`, and partitions.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeSet;
use std::hint::black_box;

use ravelin::{Options, Partition, Profile, Ravelin};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

ravelin::configure!(Options::new().profile(Profile::Typed));

const SIZE: usize = 48;
const LAYOUT: Layout = Layout::new::<[u8; SIZE]>();

fn freed_address(block: Vec<u8>) -> usize {
    block.as_ptr().addr()
}

/// How many of a million blocks from `attacker` overlap the freed ones of `victim`.
#[inline(never)]
fn overlaps(victim: &dyn Fn() -> Vec<u8>, attacker: &dyn Fn() -> Vec<u8>) -> usize {
    let mut freed: BTreeSet<_> = (0..1500).map(|_| freed_address(victim())).collect();
    freed.extend((0..1500).map(|_| victim()).collect::<Vec<_>>().iter().map(|block| block.as_ptr().addr()));
    let is_hit = |start: usize| freed.range(start + 1 - SIZE..start + SIZE).next().is_some();
    let wave = |_| (0..50_000).map(|_| attacker()).collect::<Vec<_>>();
    (0..20).flat_map(wave).filter(|block| is_hit(block.as_ptr().addr())).count()
}

#[inline(never)]
fn pushed() -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.extend_from_slice(black_box(&[1; SIZE]));
    black_box(bytes)
}

#[inline(never)]
fn in_partition(partition: Partition) -> Vec<u8> {
    // SAFETY: the block has this layout, and the global allocator can free it.
    unsafe {
        let grown = partition.realloc(partition.alloc_zeroed(Layout::new::<u8>()), Layout::new::<u8>(), SIZE);
        assert_eq!(*grown, 0);
        Vec::from_raw_parts(grown, 0, LAYOUT.size())
    }
}

#[test]
fn raw_vec_does_not_merge_its_callers() {
    assert_eq!(overlaps(&|| black_box((pushed(), 1)).0, &|| black_box((pushed(), 2)).0), 0);
}

#[test]
fn partitions_are_apart_through_one_wrapper() {
    let (keys, packets) = (Partition::named("keys"), Partition::named("packets"));
    assert_eq!(overlaps(&|| in_partition(keys), &|| in_partition(packets)), 0);
    let (of_u64, of_i64) = (Partition::of::<u64>(), Partition::of::<i64>());
    assert_eq!(overlaps(&|| in_partition(of_u64), &|| in_partition(of_i64)), 0);
}

#[test]
fn one_partition_is_one_context_from_any_call_site() {
    let shared = Partition::named("shared");
    assert_ne!(overlaps(&|| black_box((in_partition(shared), 1)).0, &|| in_partition(shared)), 0);
}

#[test]
fn a_loop_stays_in_bounded_memory() {
    let partition = Partition::of::<String>();
    for make in [&pushed as &dyn Fn() -> Vec<u8>, &|| in_partition(partition)] {
        let addresses: BTreeSet<_> = (0..1_000_000).map(|_| freed_address(make())).collect();
        assert!(addresses.len() < 10_000, "{}", addresses.len());
    }
}
