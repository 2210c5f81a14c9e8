//! Rare sequences of calls, each of which could quietly cost a defence or much address space.

use std::collections::HashSet;

use crate::block::{Claim, Kind, Request};
use crate::heap::Heap;
use crate::home::Caller;
use crate::options::Options;
use crate::sys::pages::Pages;

const FREE: Claim = Claim::unsized_of(Kind::Malloc);

fn heap() -> &'static Heap {
    Heap::new(Options::new().seed(1).resolve()).unwrap()
}

#[test]
fn grown_and_aligned_blocks_take_address_space_in_proportion() {
    const SIZE: usize = 64 << 10;
    for request in [Request::malloc(SIZE).growing(), Request::new(Kind::Malloc, SIZE, SIZE)] {
        let heap = heap();
        for _ in 0..2000 {
            heap.allocate(&mut Caller::with(None), request).unwrap();
        }
        assert!(
            heap.space.mapped() < 2000 * (6 * SIZE + 4 * heap.config.page),
            "{request:?}: {}",
            heap.space.mapped()
        );
    }
}

#[test]
fn page_aligned_blocks_on_huge_pages_have_random_places() {
    let heap = heap();
    let place = |_| {
        let address =
            heap.allocate(&mut Caller::with(None), Request::new(Kind::Malloc, 4 << 20, 4096)).unwrap();
        heap.free(&mut Caller::with(None), address, FREE).unwrap();
        address % (2 << 20)
    };
    assert!((0..200).map(place).collect::<HashSet<_>>().len() > 100);
}

#[test]
fn metadata_and_blocks_lie_in_ranges_that_can_be_told_apart() {
    let heap = heap();
    let holds = |pages: Pages, address| (pages.start..pages.end).contains(&address);
    for size in [24, 5000, 300_000, 40 << 20] {
        let block = heap.allocate(&mut Caller::with(None), Request::malloc(size)).unwrap();
        assert!(!heap.space.metadata().any(|chunk| holds(chunk, block)));
        assert!(heap.space.metadata().any(|chunk| holds(chunk, heap.space.map.entry(block).metadata())));
    }
}
