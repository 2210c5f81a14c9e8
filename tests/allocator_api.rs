//! The contract of the `Allocator` trait, for each allocator and each version of `allocator-api2`.
#![cfg(all(feature = "allocator-api2", feature = "allocator-api2-04"))]

use std::alloc::Layout;
use std::ptr::NonNull;

use ravelin::{Partition, Pool, Ravelin};

fn layouts() -> impl Iterator<Item = Layout> {
    let sizes = [0, 1, 24, 5000, 2_000_000].into_iter();
    sizes.flat_map(|size| [1, 64, 1 << 17].map(|align| Layout::from_size_align(size, align).unwrap()))
}

/// # Safety
/// The block is live, and the caller's.
unsafe fn bytes<'a>(mut block: NonNull<[u8]>, layout: Layout) -> &'a mut [u8] {
    assert_eq!((block.len(), block.addr().get() % layout.align()), (layout.size(), 0));
    // SAFETY: passed on to the caller. Ravelin's new blocks hold zeroes.
    unsafe { block.as_mut() }
}

macro_rules! contract {
    ($check:ident, $api:ident) => {
        fn $check(allocator: impl $api::alloc::Allocator + Copy) {
            drop($api::boxed::Box::new_in((), allocator));
            drop($api::vec::Vec::<u32, _>::new_in(allocator).into_boxed_slice());
            let before = ravelin::stats().live_blocks;
            $api::vec::Vec::<u32, _>::with_capacity_in(8, allocator).shrink_to_fit();
            for (old, new) in layouts().flat_map(|old| layouts().map(move |new| (old, new))) {
                for is_zeroed in [false, true] {
                    // SAFETY: each block is used with the layout that it last got, and growth never shrinks.
                    unsafe {
                        let block = allocator.allocate_zeroed(old).unwrap();
                        assert!(bytes(block, old) == vec![0; old.size()]);
                        bytes(block, old).fill(7);
                        let too_big = Layout::from_size_align(1 << 60, new.align()).unwrap();
                        assert!(allocator.grow(block.cast(), old, too_big).is_err());
                        let block = match (new.size() < old.size(), is_zeroed) {
                            (true, _) => allocator.shrink(block.cast(), old, new),
                            (false, false) => allocator.grow(block.cast(), old, new),
                            (false, true) => allocator.grow_zeroed(block.cast(), old, new),
                        };
                        let (kept, added) = bytes(block.unwrap(), new).split_at(old.size().min(new.size()));
                        assert!(kept == vec![7; kept.len()] && (!is_zeroed || added == vec![0; added.len()]));
                        allocator.deallocate(block.unwrap().cast(), new);
                    }
                }
            }
            assert_eq!(ravelin::stats().live_blocks, before);
        }
    };
}

contract!(check_old, allocator_api2);
contract!(check_new, allocator_api2_04);

/// One test, since it counts the blocks of the whole heap.
#[test]
fn blocks_of_every_size_and_alignment_are_kept_and_none_leaks() {
    let (pool, partition) = (Pool::new(), Partition::named("contract"));
    check_old(Ravelin);
    check_old(partition);
    check_old(&pool);
    check_new(Ravelin);
    check_new(partition);
    check_new(&pool);
}
