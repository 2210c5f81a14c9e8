//! Rare sequences of calls, each of which could quietly cost a defence or much address space.

use std::collections::HashSet;

use crate::block::{Claim, Kind, Request, Sighting};
use crate::heap::Heap;
use crate::options::Options;

const FREE: Claim = Claim::unsized_of(Kind::Malloc);

fn heap() -> &'static Heap {
    Heap::new(Options::new().seed(1).resolve()).unwrap()
}

#[test]
fn a_thread_that_exits_does_not_end_the_delay_of_another() {
    let (heap, request) = (heap(), Request::malloc(1000));
    let cache = heap.caches.attach().unwrap();
    (0..200).for_each(|_| _ = heap.allocate(Some(cache), request).unwrap());
    let freed = heap.allocate(None, request).unwrap();
    heap.free(None, freed, FREE).unwrap();
    heap.caches.detach(cache);
    (0..2000).for_each(|_| _ = heap.allocate(None, request).unwrap());
    assert!(matches!(heap.sight(freed), Sighting::Freed(_)));
}

#[test]
fn grown_and_aligned_blocks_take_address_space_in_proportion() {
    const SIZE: usize = 64 << 10;
    for request in [Request::malloc(SIZE).growing(), Request::new(Kind::Malloc, SIZE, SIZE)] {
        let heap = heap();
        (0..2000).for_each(|_| _ = heap.allocate(None, request).unwrap());
        assert!(heap.space.mapped() < 2000 * 5 * SIZE, "{request:?}: {}", heap.space.mapped());
    }
}

#[test]
fn page_aligned_blocks_on_huge_pages_have_random_places() {
    let heap = heap();
    let place = |_| {
        let address = heap.allocate(None, Request::new(Kind::Malloc, 4 << 20, 4096)).unwrap();
        heap.free(None, address, FREE).unwrap();
        address % (2 << 20)
    };
    assert!((0..200).map(place).collect::<HashSet<_>>().len() > 100);
}
