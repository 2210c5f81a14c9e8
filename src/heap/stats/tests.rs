use std::sync::mpsc;
use std::time::Duration;
use std::vec::Vec;

use crate::Options;
use crate::block::{Claim, Kind, Request};
use crate::heap::Heap;
use crate::home::Caller;
use crate::stats::Stats;
use crate::sys::lock::Fork;

const LARGE: usize = 3 << 20;

fn new_heap() -> &'static Heap {
    Heap::new(Options::new().seed(1).resolve()).unwrap()
}

fn stats_of(heap: &Heap) -> Stats {
    let mut stats = Stats::default();
    heap.count(&mut stats);
    stats
}

#[test]
fn figures_follow_the_blocks() {
    let heap = new_heap();
    let small = (0..3000).map(|index| Request::new(Kind::Malloc, index, 16 << (index % 3)));
    let requests = small.chain([Request::malloc(LARGE); 2]);
    let blocks: Vec<usize> =
        requests.map(|request| heap.allocate(&mut Caller::with(None), request).unwrap()).collect();

    let (full, small_bytes) = (stats_of(heap), (0..3000).sum::<usize>());
    assert_eq!((full.live_blocks, full.live_bytes), (3002, small_bytes + 2 * LARGE));
    assert_eq!((full.large_blocks, full.large_bytes), (2, 2 * LARGE));
    let classes = full.classes();
    assert!(classes.is_sorted_by(|low, high| low.slot_size < high.slot_size));
    assert_eq!(classes.iter().map(|class| class.live_blocks).sum::<usize>(), 3000);
    assert_eq!(classes.iter().map(|class| class.live_bytes).sum::<usize>(), small_bytes);

    // Without spares, what is held is exactly the live slots and the large blocks.
    heap.trim(&mut Caller::with(None)).unwrap();
    let in_slots: usize = classes.iter().map(|class| class.live_blocks * class.slot_size).sum();
    assert_eq!(stats_of(heap).held_bytes, in_slots + 2 * LARGE);

    for block in blocks {
        heap.free(&mut Caller::with(None), block, Claim::unsized_of(Kind::Malloc)).unwrap();
    }
    let freed = stats_of(heap);
    assert_eq!((freed.live_blocks, freed.live_bytes, freed.large_blocks), (0, 0, 0));
    assert_eq!((freed.classes(), freed.peak_bytes), (&[][..], full.peak_bytes));
    assert!(freed.held_bytes < freed.resident_bytes && freed.resident_bytes <= freed.mapped_bytes);

    heap.trim(&mut Caller::with(None)).unwrap();
    assert_eq!(stats_of(heap).resident_bytes, 0);
}

#[test]
fn reading_takes_no_lock() {
    let heap = new_heap();
    for size in [10, 100_000, LARGE] {
        heap.allocate(&mut Caller::with(None), Request::malloc(size)).unwrap();
    }
    heap.hold_locks(Fork::Before);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(stats_of(heap).live_blocks));
    assert_eq!(receiver.recv_timeout(Duration::from_secs(300)), Ok(3));
}
