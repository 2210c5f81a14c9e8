//! What every home must do. Each test runs on each row of [`HOMES`], so a new home needs only its row.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use crate::block::{Block, Claim, Kind, Lookup, Request, Resize};
use crate::heap::Heap;
use crate::heap::model::{Action, Misuse, Model};
use crate::home::Caller;
use crate::options::{Options, Profile};
use crate::report::{Failure, Violation};
use crate::space::Owner;
use crate::stats::Stats;
use crate::sys::lock::Fork;
use crate::sys::os::futex::is_readable;
use crate::sys::os::mock::Call;

const FREE: Claim = Claim::unsized_of(Kind::Malloc);

/// How a home makes a stale pointer useless.
#[derive(Clone, Copy, PartialEq)]
enum Freed {
    /// The bytes are overwritten, and a later write to them is found.
    Watched,
    Faults,
}

/// Options, the sizes that they send to one home, and what becomes of a freed block there.
struct Row(&'static str, Options, &'static [usize], Owner, Freed);

const SMALL: &[usize] = &[0, 1, 8, 24, 376, 377, 4088, 4096, 5000, 30_000];
const MEDIUM: &[usize] = &[70_000, 300_000];
const LARGE: &[usize] = &[(1 << 20) + 1, 2 << 20, (3 << 20) - 8];

const fn profile(profile: Profile) -> Options {
    Options::new().profile(profile)
}

const HOMES: &[Row] = &[
    Row("slab", Options::new(), SMALL, Owner::Slab, Freed::Watched),
    Row("slab, lean", profile(Profile::Lean), SMALL, Owner::Slab, Freed::Watched),
    Row("slab, strict", profile(Profile::Strict), SMALL, Owner::Slab, Freed::Watched),
    #[cfg(not(ravelin_without = "typed"))]
    Row("slab, typed", profile(Profile::Typed), SMALL, Owner::Slab, Freed::Watched),
    #[cfg(not(ravelin_without = "sweep"))]
    Row("slab, sweep", profile(Profile::Sweep), SMALL, Owner::Slab, Freed::Watched),
    #[cfg(not(ravelin_without = "sweep"))]
    Row("large, sweep", profile(Profile::Sweep), LARGE, Owner::Large, Freed::Faults),
    Row("large", Options::new(), LARGE, Owner::Large, Freed::Faults),
    Row("large, strict", profile(Profile::Strict), MEDIUM, Owner::Large, Freed::Faults),
    Row("guarded", Options::new().guard_sample(1), SMALL, Owner::GUARDED, Freed::Faults),
    #[cfg(not(ravelin_without = "trap"))]
    Row("trap", profile(Profile::Trap), SMALL, Owner::TRAP, Freed::Faults),
    #[cfg(not(ravelin_without = "trap"))]
    Row("trap, large", profile(Profile::Trap), LARGE, Owner::TRAP, Freed::Faults),
    #[cfg(not(ravelin_without = "trap"))]
    Row("trap, sampled", Options::new().trap_sample(1), SMALL, Owner::TRAP, Freed::Faults),
    #[cfg(not(ravelin_without = "fuzz"))]
    Row("fuzz", profile(Profile::Fuzz), SMALL, Owner::FUZZ, Freed::Watched),
    #[cfg(not(ravelin_without = "fuzz"))]
    Row("fuzz, large", profile(Profile::Fuzz), LARGE, Owner::FUZZ, Freed::Faults),
];

/// A new heap with the options of one row.
#[derive(Clone, Copy)]
struct Subject {
    heap: &'static Heap,
    sizes: &'static [usize],
    owner: Owner,
    freed: Freed,
}

/// The output of a test that fails ends with the name of its row.
fn subjects(adjust: fn(Options) -> Options) -> impl Iterator<Item = Subject> {
    HOMES.iter().map(move |&Row(name, options, sizes, owner, freed)| {
        std::println!("{name}");
        Subject { heap: Heap::new(adjust(options).seed(1).resolve()).unwrap(), sizes, owner, freed }
    })
}

fn as_they_are(options: Options) -> Options {
    options
}

fn bytes(block: Block) -> &'static mut [u8] {
    // SAFETY: the tests pass their own live blocks, one at a time.
    unsafe { core::slice::from_raw_parts_mut(block.start as *mut u8, block.size) }
}

fn is_filled(block: Block, byte: u8) -> bool {
    *bytes(block) == *std::vec![byte; block.size]
}

fn flip(address: usize) {
    // SAFETY: the tests pass only mapped addresses of their private heaps.
    unsafe { (address as *mut u8).write_volatile(!(address as *const u8).read_volatile()) }
}

impl Subject {
    fn try_allocate(self, request: Request) -> Result<Block, Failure> {
        Ok(Block { start: self.heap.allocate(&mut Caller::with(None), request)?, size: request.size })
    }

    fn allocate(self, request: Request) -> Block {
        let block = self.try_allocate(request).unwrap();
        assert_eq!(self.heap.space.map.entry(block.start).owner(), self.owner, "{request:?}");
        block
    }

    /// One block of each size, filled with `byte`.
    fn blocks(self, byte: u8) -> Vec<Block> {
        let blocks: Vec<_> = self.sizes.iter().map(|&size| self.allocate(Request::malloc(size))).collect();
        for &block in &blocks {
            bytes(block).fill(byte);
        }
        blocks
    }

    fn free_as(self, address: usize, claim: Claim) -> Result<(), Violation> {
        self.heap.free(&mut Caller::with(None), address, claim)
    }

    fn free(self, blocks: impl IntoIterator<Item = Block>) {
        for block in blocks {
            self.free_as(block.start, FREE).unwrap();
        }
    }

    /// A guarded block may end right at its guard instead, and an empty one in a slot has no readable byte.
    fn has_canary(self, block: Block) -> bool {
        self.owner != Owner::GUARDED && block.size != 0 || is_readable(block.end() & !7)
    }

    fn findings(self) -> Vec<Violation> {
        let mut found = Vec::new();
        self.heap.verify(&mut |violation| found.push(violation));
        found
    }

    fn stats(self) -> Stats {
        let mut stats = Stats::default();
        self.heap.count(&mut stats);
        stats
    }
}

#[test]
fn a_block_has_its_size_and_alignment_and_is_found_from_any_of_its_bytes() {
    for subject in subjects(as_they_are) {
        for (&size, align) in subject.sizes.iter().flat_map(|size| [16, 64, 4096].map(|align| (size, align)))
        {
            let block = subject.allocate(Request::new(Kind::Malloc, size, align));
            assert_eq!(block.start % align, 0);
            bytes(block).fill(1);
            for offset in [0, size / 2, size.saturating_sub(1)] {
                assert_eq!(subject.heap.look_up(block.start + offset), Lookup::Live(block));
            }
            subject.free_as(block.start, Claim::sized(Kind::Malloc, size, align)).unwrap();
            assert_eq!(subject.heap.look_up(block.start), Lookup::Freed(block));
        }
    }
}

#[test]
fn the_quick_check_of_bounds_admits_the_bytes_of_a_live_block_and_no_others() {
    for subject in subjects(as_they_are) {
        let (bounds, is_of_core) =
            (subject.heap.bounds().unwrap(), matches!(subject.owner, Owner::Slab | Owner::Large));
        for block in subject.blocks(1) {
            for offset in [0, block.size / 2, block.size] {
                let (at, room) = (block.start + offset, block.size - offset);
                assert!(room == 0 || bounds.admit(at, room) == is_of_core, "{block:?} from {offset}");
                for len in [room + 1, room + (1 << 32), usize::MAX] {
                    let is_unowned = subject.heap.space.map.entry(at).owner() == Owner::Nobody;
                    assert!(!bounds.admit(at, len) || room == 0 && is_unowned, "{block:?} from {offset}");
                }
            }
            let is_owned = subject.heap.space.map.entry(block.start - 1).owner() != Owner::Nobody;
            assert!(!(is_owned && [1, 2, usize::MAX].iter().any(|&len| bounds.admit(block.start - 1, len))));
            subject.free([block]);
            assert!(!bounds.admit(block.start, 1));
        }
        assert!(bounds.admit((&raw const subject).addr(), usize::MAX));
    }
}

#[test]
fn a_zeroed_block_is_zero_whatever_was_there_before() {
    for subject in subjects(|options| options.quarantine(0)) {
        for &size in subject.sizes {
            for _ in 0..(2_000_000 / (size + 1)).clamp(4, 300) {
                let block = subject.allocate(Request::malloc(size).zeroed());
                assert!(is_filled(block, 0), "{block}");
                bytes(block).fill(0xee);
                subject.free([block]);
            }
        }
    }
}

#[test]
fn a_resize_keeps_the_contents_and_moves_the_canary_or_says_to_move() {
    for subject in subjects(as_they_are) {
        for change in [-9, 0, 1, 5000] {
            for old in subject.blocks(7) {
                let size = old.size.saturating_add_signed(change);
                let block = match subject.heap.try_resize(old.start, FREE, Request::malloc(size)).unwrap() {
                    Resize::Done => Block { size, ..old },
                    Resize::MustMove { old_size } => Block { size: old_size, ..old },
                };
                assert_eq!(subject.heap.look_up(old.start), Lookup::Live(block));
                assert!(is_filled(Block { size: block.size.min(old.size), ..block }, 7));
                bytes(block).fill(8);
                if !subject.has_canary(block) {
                    continue;
                }
                flip(block.end());
                assert_eq!(
                    subject.free_as(block.start, FREE),
                    Err(Violation::Overflow { block, at: block.end() })
                );
            }
        }
    }
}

#[test]
fn a_change_to_the_word_before_a_block_with_pages_of_its_own_faults_or_is_its_underflow() {
    for subject in subjects(as_they_are).filter(|subject| subject.owner != Owner::Slab) {
        for (&size, align) in subject.sizes.iter().flat_map(|size| [16, 4096].map(|align| (size, align))) {
            for distance in 1..=8 {
                let block = subject.allocate(Request::new(Kind::Malloc, size, align));
                let at = block.start - distance;
                if !is_readable(at & !7) {
                    subject.free([block]);
                    continue;
                }
                flip(at);
                let expected = Violation::Underflow { block, at };
                // A block that must move may be left to the free that follows.
                match subject.heap.try_resize(block.start, FREE, Request::malloc(size + 1)) {
                    Ok(resize) => assert_ne!(resize, Resize::Done, "{block}"),
                    Err(violation) => assert_eq!(violation, expected),
                }
                assert_eq!(subject.free_as(block.start, FREE), Err(expected));
            }
        }
    }
}

#[test]
fn each_misuse_gets_its_report_and_the_heap_goes_on() {
    for &Row(name, options, sizes, ..) in HOMES {
        std::println!("{name}");
        let mut model = Model::new(options.check_kind(true).abort(false));
        for (index, &size) in sizes.iter().enumerate() {
            for misuse in Misuse::ALL {
                model.apply(Action::Allocate { size, align_log2: 3, zeroed: false, count: 1 });
                model.apply(Action::Misuse { misuse, which: 0, at: index * 997 });
                model.apply(Action::Free { which: 0, count: 1 });
            }
        }
        model.assert_sound();
    }
}

#[test]
fn a_wrong_alignment_and_a_resize_after_free_are_reported() {
    for subject in subjects(as_they_are) {
        for block in subject.blocks(7) {
            let claimed = 2 << block.start.trailing_zeros();
            let outcome = subject.free_as(block.start, Claim::sized(Kind::Malloc, block.size, claimed));
            assert_eq!(outcome, Err(Violation::WrongAlignment { block, claimed }));
            subject.free([block]);
            let outcome = subject.heap.try_resize(block.start, FREE, Request::malloc(block.size));
            assert_eq!(outcome, Err(Violation::DoubleFree { block }));
        }
    }
}

#[test]
fn a_freed_block_faults_or_is_overwritten_and_watched() {
    for subject in subjects(as_they_are) {
        for block in subject.blocks(7).into_iter().filter(|block| block.size >= 8) {
            subject.free([block]);
            let last_word = (block.end() - 8) & !7;
            for word in [block.start, last_word] {
                assert_eq!(is_readable(word), subject.freed == Freed::Watched, "{block}");
            }
            if subject.freed == Freed::Watched {
                assert!(!is_filled(Block { start: last_word, size: 8 }, 7), "{block}");
                flip(last_word);
                assert_eq!(subject.findings(), [Violation::WriteAfterFree { block, at: last_word }]);
                flip(last_word);
            }
        }
    }
}

#[test]
fn verify_finds_damage_to_a_live_block_and_nothing_else() {
    for subject in subjects(as_they_are) {
        subject.free(subject.blocks(7));
        let blocks = subject.blocks(7);
        assert_eq!(subject.findings(), []);
        for block in blocks.into_iter().filter(|&block| subject.has_canary(block)) {
            flip(block.end());
            assert_eq!(subject.findings(), [Violation::Overflow { block, at: block.end() }]);
            flip(block.end());
        }
    }
}

#[test]
fn the_statistics_follow_the_blocks() {
    for subject in subjects(as_they_are) {
        let (blocks, total) = (subject.blocks(7), subject.sizes.iter().sum());
        let full = subject.stats();
        assert_eq!((full.live_blocks, full.live_bytes), (blocks.len(), total));
        assert!(total <= full.held_bytes && full.held_bytes <= full.peak_bytes.min(full.mapped_bytes));
        assert_eq!(subject.heap.totals().held, full.held_bytes);

        subject.free(blocks);
        subject.heap.trim(&mut Caller::with(None)).unwrap();
        let empty = subject.stats();
        assert_eq!((empty.live_blocks, empty.live_bytes), (0, 0));
        // Under `typed`, a small bin keeps its few slots.
        assert!(empty.held_bytes < total / 16 && empty.peak_bytes >= full.held_bytes);
    }
}

#[test]
fn the_memory_limit_refuses_blocks_until_others_are_freed() {
    const LIMIT: usize = 7 << 20;
    for subject in subjects(|options| options.memory_limit(LIMIT).trap_memory(1 << 30)) {
        let request = Request::malloc(*subject.sizes.last().unwrap());
        for _ in 0..2 {
            let blocks: Vec<_> =
                (0..=LIMIT / request.size).map_while(|_| subject.try_allocate(request).ok()).collect();
            assert!((LIMIT / 3..=LIMIT).contains(&(blocks.len() * request.size)), "{}", blocks.len());
            assert_eq!(subject.try_allocate(request), Err(Failure::OverLimit));
            subject.free(blocks);
        }
    }
}

#[test]
fn a_refusal_by_the_system_is_out_of_memory_and_leaves_no_trace() {
    for subject in subjects(as_they_are) {
        Call::Map.fail_all();
        for &size in subject.sizes {
            assert_eq!(subject.try_allocate(Request::malloc(size)), Err(Failure::OutOfMemory));
        }
        Call::Map.mend();
        let stats = subject.stats();
        assert_eq!((stats.live_blocks, stats.held_bytes, stats.peak_bytes), (0, 0, 0));
        subject.free(subject.blocks(7));
    }
}

/// Forks as the process's handlers do, and returns whether `work` came to its end in the child.
fn succeeds_in_a_child(heap: &Heap, work: impl FnOnce()) -> bool {
    heap.hold_locks(Fork::Before);
    // SAFETY: the child uses only this heap and libc's, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    heap.hold_locks(Fork::After);
    let mut status = -1;
    // SAFETY: these calls touch no memory but `status`. The alarm ends a child that waits for a lock.
    unsafe {
        if child == 0 {
            libc::alarm(120);
            libc::_exit(std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    status == 0
}

#[test]
fn a_forked_child_has_a_whole_heap_of_its_own() {
    for subject in subjects(as_they_are) {
        let (blocks, is_done) = (subject.blocks(7), AtomicBool::new(false));
        let in_the_child = || {
            for &block in &blocks {
                assert!(is_filled(block, 7));
                bytes(block).fill(8);
            }
            subject.free(blocks.iter().copied());
            subject.free(subject.blocks(9));
        };
        let is_sound = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    subject.free(subject.try_allocate(Request::malloc(subject.sizes[1])));
                }
            });
            let is_sound = (0..5).all(|_| succeeds_in_a_child(subject.heap, in_the_child));
            is_done.store(true, Relaxed);
            is_sound
        });
        assert!(is_sound && blocks.iter().all(|&block| is_filled(block, 7)));
        subject.free(blocks);
        assert_eq!(subject.findings(), []);
    }
}
