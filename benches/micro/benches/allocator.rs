//! Single operations of Ravelin, each beside the system allocator. Run by `scripts/bench micro`.

use criterion::{Bencher, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use ravelin::Ravelin;
use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

const BATCH: usize = 1000;

/// A block that is written once and freed on drop.
struct Block<'a, A: GlobalAlloc> {
    allocator: &'a A,
    start: *mut u8,
    layout: Layout,
}

// SAFETY: the block has one owner, and a shared allocator accepts it from any thread.
unsafe impl<A: GlobalAlloc + Sync> Send for Block<'_, A> {}

fn layout_of(size: usize) -> Layout {
    assert!(size > 0);
    Layout::from_size_align(size, 8).expect("a small size")
}

fn touch(start: *mut u8, layout: Layout) -> *mut u8 {
    if start.is_null() {
        handle_alloc_error(layout);
    }
    // SAFETY: callers pass a block just allocated with this layout, which is not empty.
    unsafe { start.add(layout.size() - 1).write_volatile(1) };
    black_box(start)
}

impl<'a, A: GlobalAlloc> Block<'a, A> {
    fn new(allocator: &'a A, size: usize) -> Self {
        let layout = layout_of(size);
        // SAFETY: the layout is not empty.
        Self { allocator, start: touch(unsafe { allocator.alloc(layout) }, layout), layout }
    }

    fn resize(&mut self, size: usize) {
        let layout = layout_of(size);
        // SAFETY: the block is live with `self.layout`, and the new size makes a valid layout.
        let start = unsafe { self.allocator.realloc(self.start, self.layout, size) };
        (self.start, self.layout) = (touch(start, layout), layout);
    }
}

impl<A: GlobalAlloc> Drop for Block<'_, A> {
    fn drop(&mut self) {
        // SAFETY: the block is live, and came from this allocator with this layout.
        unsafe { self.allocator.dealloc(self.start, self.layout) }
    }
}

fn allocate_and_free(bencher: &mut Bencher, allocator: &impl GlobalAlloc, size: usize) {
    bencher.iter(|| drop(Block::new(allocator, black_box(size))));
}

fn grow_by_doubling(bencher: &mut Bencher, allocator: &impl GlobalAlloc, limit: usize) {
    bencher.iter(|| {
        let mut block = Block::new(allocator, 16);
        (5..=limit.ilog2()).for_each(|power| block.resize(1 << power));
    });
}

fn grow_by_steps(bencher: &mut Bencher, allocator: &impl GlobalAlloc, limit: usize) {
    bencher.iter(|| {
        let mut block = Block::new(allocator, 16);
        (1..=64).for_each(|step| block.resize(limit / 64 * step));
    });
}

fn free_elsewhere(bencher: &mut Bencher, allocator: &(impl GlobalAlloc + Sync), size: usize) {
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(4);
        scope.spawn(move || receiver.into_iter().for_each(drop));
        bencher.iter(|| {
            let batch: Vec<_> = (0..BATCH).map(|_| Block::new(allocator, size)).collect();
            sender.send(batch).expect("the freeing thread runs");
        });
    });
}

/// Defines a group that runs the routine of the same name on both allocators.
macro_rules! compare {
    ($criterion:ident, $routine:ident, $blocks:expr, $sizes:expr) => {
        let mut group = $criterion.benchmark_group(stringify!($routine));
        group.throughput(Throughput::Elements($blocks as u64));
        for size in $sizes {
            group.bench_function(BenchmarkId::new("system", size), |b| $routine(b, &System, size));
            group.bench_function(BenchmarkId::new("ravelin", size), |b| $routine(b, &Ravelin, size));
        }
        group.finish();
    };
}

fn operations(criterion: &mut Criterion) {
    compare!(criterion, allocate_and_free, 1, [16, 64, 256, 1024, 4096, 1 << 16, 1 << 20]);
    compare!(criterion, grow_by_doubling, 1, [4096, 1 << 20]);
    compare!(criterion, grow_by_steps, 1, [4096, 1 << 20]);
    compare!(criterion, free_elsewhere, BATCH, [64, 1024]);
}

fn start_up(criterion: &mut Criterion) {
    let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/release/libravelin.so");
    assert!(library.exists(), "run `cargo build --release` at the root first");
    let mut group = criterion.benchmark_group("start_up");
    // `true` never allocates, so it shows loading alone. `ls` also sets the heap up.
    for program in ["true", "ls"] {
        for (name, preload) in [("system", Path::new("")), ("ravelin", &library)] {
            let mut command = Command::new(Path::new("/bin").join(program));
            command.env("LD_PRELOAD", preload).stdout(std::process::Stdio::null());
            group.bench_function(BenchmarkId::new(name, program), |bencher| {
                bencher.iter(|| assert!(command.status().expect("the program starts").success()));
            });
        }
    }
    group.finish();
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(30);
    targets = operations, start_up
}
criterion_main!(benches);
