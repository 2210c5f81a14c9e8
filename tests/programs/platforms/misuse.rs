//! The same heap bugs and correct programs on every protected system. With no argument it runs each case in a
//! process of its own, under each profile that all of them have.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::process::Command;
use std::{env, fs, io, thread};

use ravelin::Ravelin;

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

const MIB: usize = 1 << 20;
const LIMIT: usize = 1024 * MIB;
const LARGE: usize = 2_000_005;

mod settings {
    ravelin::configure!(ravelin::Options::new().memory_limit(super::LIMIT));
}

// The exit codes of Windows, and the signals of Linux.
const ABORT: i32 = if cfg!(windows) { 0xc000_0409_u32 as i32 } else { 6 };
const FAULT: i32 = if cfg!(windows) { 0xc000_0005_u32 as i32 } else { 11 };

/// Runs a case, checks how it ended and what it said, and returns that.
fn expect(case: &str, size: usize, options: &str, ending: i32, text: &str) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args([case, &size.to_string()]).env("RAVELIN_OPTIONS", options).output().unwrap();
    #[cfg(unix)]
    let status = std::os::unix::process::ExitStatusExt::signal(&output.status).or(output.status.code());
    #[cfg(windows)]
    let status = output.status.code();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    let is_right = if text.is_empty() { !said.contains("ravelin:") } else { said.contains(text) };
    assert!(
        status == Some(ending) && is_right,
        "{case} {size} {options}: {status:x?}, wanted {text:?}:\n{said}"
    );
    said
}

fn check_profile(profile: &str) {
    let options = &format!("profile={profile}");
    for size in [24, 5001, LARGE] {
        for (case, bug) in [
            ("overflow", "heap overflow"),
            ("twice", "double free"),
            ("interior", "invalid free"),
            ("wrong_size", "size mismatch"),
        ] {
            let said = expect(case, size, options, ABORT, &format!("ravelin: {bug}: "));
            assert!(said.contains(&format!("the {size}-byte block")) && said.contains("\n    #2 "), "{said}");
        }
    }
    expect("foreign", 24, options, ABORT, "ravelin: invalid free");
    expect("stale", 24, options, ABORT, "ravelin: write after free");
    expect("stale", 5001, options, ABORT, "ravelin: write after free");
    for case in ["stale", "overrun", "underrun"] {
        expect(case, LARGE, options, FAULT, "");
    }
    expect("short_threads", 0, options, 0, "");
    let said = expect("correct", 0, &format!("{options},quarantine=32m"), 0, "`memory_limit=1g` refused");
    assert_eq!(said.matches("ravelin:").count(), 1, "{said}");
}

fn check_options() {
    expect("underflow", 1000, "profile=strict,seed=1", ABORT, "ravelin: heap underflow");
    let said = expect("stale", LARGE, "explain_faults", FAULT, "ravelin: write after free");
    assert!(said.contains("\n    #2 "), "{said}");
    expect("stale", 24, "guard_sample=1", ABORT, "noticed at the access");
    expect("unfreed_overflow", 24, "verify_at_exit", ABORT, "noticed in the check at exit");
    expect("overflow", 24, "abort=off", 0, "hook: heap overflow, Some(24) bytes, offset Some(24), from main");

    expect("sites", 0, "profile=strict", 0, "");
    expect("many_large", 0, "guard_mappings=0", 0, "");

    let log = env::temp_dir().join(format!("ravelin-naïve-{}.log", std::process::id()));
    let said = expect("twice", 24, &format!("log='{}',log_format=json", log.display()), ABORT, "hook: ");
    assert!(
        !said.contains("ravelin:")
            && fs::read_to_string(&log).unwrap().starts_with(r#"{"bug":"double free""#)
    );
    fs::remove_file(log).unwrap();

    if cfg!(windows) {
        let modes = ["profile=trap", "profile=typed", "profile=fuzz", "profile=sweep", "sweep_at=25%"];
        for option in modes.into_iter().chain(["trap_sample=9", "background=on"]) {
            expect("overflow", 24, option, ABORT, &format!("ravelin: warning: `{option}` has no effect"));
        }
        expect("overflow", 24, "log=syslog", ABORT, "cannot write to `log=syslog`");
        let met_a_lock =
            |_| expect("exit_among_threads", 42, "", 42, "exits").contains("the exit killed a thread");
        assert!((0..100).any(met_a_lock), "no exit killed a thread that held a lock");
    }
}

/// # Safety
/// None. The process exists to commit this bug.
#[inline(never)]
unsafe fn commit(bug: &str, size: usize) {
    let layout = Layout::from_size_align(size, 16).unwrap();
    // SAFETY: see above.
    unsafe {
        for _ in 0..100 {
            Ravelin.dealloc(Ravelin.alloc(layout), layout);
        }
        let block = black_box(Ravelin.alloc(layout));
        let flip = |byte: *mut u8| byte.write_volatile(!byte.read_volatile());
        match bug {
            "overflow" => flip(block.add(size)),
            "unfreed_overflow" => return flip(block.add(size)),
            "underflow" => flip(block.sub(1)),
            "twice" => Ravelin.dealloc(block, layout),
            "interior" => Ravelin.dealloc(block.add(16), layout),
            "foreign" => Ravelin.dealloc(black_box(&mut [0u128; 2]).as_mut_ptr().cast(), layout),
            "wrong_size" => Ravelin.dealloc(block, Layout::from_size_align_unchecked(size + 1, 16)),
            // A guard lies within a granule of either end, so these fault long before they finish.
            "overrun" => (0..17 * 4096).for_each(|step| _ = block.add(size + step).read_volatile()),
            "underrun" => (0..17 * 4096).for_each(|step| _ = block.sub(step).read_volatile()),
            "stale" => {
                Ravelin.dealloc(block, layout);
                block.write_volatile(1);
                ravelin::verify();
                return;
            }
            _ => panic!("no such case"),
        }
        Ravelin.dealloc(block, layout);
    }
}

/// Keeps this thread, and those that it starts, on its present core.
fn stay_on_this_core() {
    #[cfg(unix)]
    {
        unsafe extern "C" {
            safe fn sched_getcpu() -> i32;
            safe fn sched_setaffinity(thread: i32, len: usize, mask: &[u8; 1024]) -> i32;
        }
        let (core, mut mask) = (sched_getcpu() as usize, [0; 1024]);
        mask[core / 8] = 1 << (core % 8);
        assert_eq!(sched_setaffinity(0, mask.len(), &mask), 0);
    }
    #[cfg(windows)]
    {
        unsafe extern "system" {
            safe fn GetCurrentProcess() -> usize;
            safe fn GetCurrentProcessorNumber() -> u32;
            safe fn SetProcessAffinityMask(process: usize, mask: usize) -> i32;
        }
        assert_ne!(SetProcessAffinityMask(GetCurrentProcess(), 1 << GetCurrentProcessorNumber()), 0);
    }
}

/// Each further core would add a cache.
fn threads_of_one_core_share_its_cache() {
    stay_on_this_core();
    let churn =
        || thread::spawn(|| (1..600).for_each(|len| drop(black_box(vec![1u8; len * 7])))).join().unwrap();
    (0..5).for_each(|_| churn());
    let before = ravelin::stats().mapped_bytes;
    (0..40).for_each(|_| churn());
    assert!(ravelin::stats().mapped_bytes < 2 * before);
}

fn threads_share_blocks() {
    let lengths = |step: usize| (0..2000).map(move |number| number * step % 20_000);
    let make = |step| thread::spawn(move || lengths(step).map(|len| "x".repeat(len)).collect::<Vec<_>>());
    for (step, maker) in [7, 11, 13, 101].map(|step| (step, make(step))) {
        assert!(maker.join().unwrap().iter().map(String::len).eq(lengths(step)));
        assert_eq!(ravelin::verify(), 0);
    }
    assert!(ravelin::trim());
    assert!(lengths(101).all(|len| black_box(vec![0u8; len]) == vec![0u8; len]));
}

fn large_blocks_give_their_addresses_back() {
    let cycle = |round: usize| {
        let mut block = vec![7u8; 2 * MIB];
        block.reserve_exact(12 * MIB + round * 4096);
        block.reserve_exact(13 * MIB);
        block.shrink_to_fit();
        assert!(block == vec![7u8; 2 * MIB]);
    };
    (0..10).for_each(cycle);
    // Warm mappings are kept on purpose, and their number varies.
    ravelin::trim();
    let before = address_space();
    (0..40).for_each(cycle);
    ravelin::trim();
    let after = address_space();
    assert!(after < before + 128 * MIB, "from {before} to {after}");
    #[cfg(windows)]
    {
        let block = black_box(vec![7u8; 40 * MIB]);
        let middle = block.as_ptr().addr() + 20 * MIB;
        assert!(is_committed(middle));
        drop(block);
        assert!(!is_committed(middle));
    }
    for align in [1 << 16, 2 * MIB, 64 * MIB] {
        let layout = Layout::from_size_align(100, align).unwrap();
        // SAFETY: the layout has a size, and the block is freed as it was made.
        unsafe {
            let block = Ravelin.alloc_zeroed(layout);
            assert!(black_box(block).addr() % align == 0 && *block.add(99) == 0);
            Ravelin.dealloc(block, layout);
        }
    }
}

#[cfg(unix)]
fn address_space() -> usize {
    fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse::<usize>().unwrap()
        * 4096
}

#[cfg(windows)]
unsafe extern "system" {
    fn VirtualQuery(address: usize, found: &mut [usize; 6], len: usize) -> usize;
}

#[cfg(windows)]
fn is_committed(address: usize) -> bool {
    const MEM_COMMIT: u32 = 0x1000;
    let mut found = [0; 6];
    // SAFETY: the array has the size of the result, whose fifth word starts with the state.
    unsafe { VirtualQuery(address, &mut found, size_of::<[usize; 6]>()) != 0 && found[4] as u32 == MEM_COMMIT }
}

#[cfg(windows)]
fn address_space() -> usize {
    let (mut address, mut reservations, mut found) = (0, std::collections::BTreeMap::new(), [0; 6]);
    // SAFETY: the array has the size of the result, whose second word is the reservation and fourth its length.
    while unsafe { VirtualQuery(address, &mut found, size_of::<[usize; 6]>()) } != 0 {
        *reservations.entry(found[1]).or_insert(0) += found[3];
        address += found[3];
    }
    reservations.remove(&0);
    // Ravelin reserves one table of this size, when it first gives back a part of a reservation.
    let table = reservations.values().find(|&&len| len == 16 << 30).unwrap_or(&0);
    reservations.values().sum::<usize>() - table
}

/// A struct's size is part of its site, so all of these have the same.
fn call_sites_have_buckets_of_their_own() {
    #[inline(never)]
    fn spray<const SITE: u8>() -> BTreeSet<usize> {
        let mut blocks = Vec::with_capacity(2000);
        // SAFETY: the layout has a size, and each block is freed as it was made.
        unsafe {
            for _ in 0..blocks.capacity() {
                blocks.push(Ravelin.alloc(Layout::new::<[u64; 5]>()));
                black_box(SITE);
            }
            blocks.iter().for_each(|&block| Ravelin.dealloc(block, Layout::new::<[u64; 5]>()));
        }
        blocks.iter().map(|block| block.addr()).collect()
    }
    let sprays = [
        spray::<0>, spray::<1>, spray::<2>, spray::<3>, spray::<4>, spray::<5>, spray::<6>, spray::<7>,
        spray::<8>, spray::<9>,
    ];
    let [first, others @ ..] = sprays.map(|spray| spray());
    assert!(others.iter().any(|other| other.is_disjoint(&first)), "all sites share their addresses");
}

/// Windows kills the other threads, and then runs the destructors of this one.
fn exit_among_threads(code: i32) {
    extern "system" fn use_the_heap(_: usize) {
        black_box((vec![1u8; LARGE], ravelin::stats(), ravelin::verify(), ravelin::trim()));
    }
    // Wine does not run a program's `thread_local!` destructors at exit, but it does run these.
    #[cfg(windows)]
    {
        unsafe extern "system" {
            safe fn FlsAlloc(destructor: extern "system" fn(usize)) -> u32;
            safe fn FlsSetValue(index: u32, value: usize) -> i32;
        }
        assert_ne!(FlsSetValue(FlsAlloc(use_the_heap), 1), 0);
    }
    for _ in 0..4 {
        thread::spawn(|| (0..).for_each(|_: u64| use_the_heap(0)));
    }
    thread::sleep(std::time::Duration::from_millis(50));
    eprintln!("exits");
    std::process::exit(code);
}

fn the_last_error_is_kept() {
    let refusal = fs::File::open("/no/such/file").unwrap_err().raw_os_error();
    drop(black_box(vec![1u8; 40 * MIB]));
    ravelin::trim();
    assert_eq!(io::Error::last_os_error().raw_os_error(), refusal);
}

fn hook(report: &ravelin::Report<'_>) {
    // No function here is longer than this.
    let is_in_main = |frame: &ravelin::Frame| frame.address.wrapping_sub(main as fn() as usize) < 4096;
    let origin = if report.frames.iter().any(is_in_main) { "main" } else { "elsewhere" };
    eprintln!("hook: {}, {:?} bytes, offset {:?}, from {origin}", report.bug, report.size, report.offset);
}

#[inline(never)]
fn main() {
    const { assert!(ravelin::PROTECTED) };
    ravelin::set_violation_hook(Some(hook));
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            thread::scope(|scope| {
                for profile in ["default", "lean", "strict"] {
                    scope.spawn(move || check_profile(profile));
                }
                check_options();
            });
            println!("every case passed");
        }
        [case, _] if case == "short_threads" => threads_of_one_core_share_its_cache(),
        [case, _] if case == "correct" => {
            assert!(Vec::<u8>::new().try_reserve(2 * LIMIT).is_err(), "the options were not compiled in");
            threads_share_blocks();
            large_blocks_give_their_addresses_back();
            the_last_error_is_kept();
            // On Windows the key cannot be left out of a crash dump.
            let (stats, refusals) = (ravelin::stats(), usize::from(cfg!(windows)));
            assert!(
                stats.guards_placed > 0 && stats.guards_skipped == refusals && stats.live_blocks > 0,
                "{stats:?}"
            );
        }
        [case, _] if case == "many_large" => {
            let blocks: Vec<_> = (0..200).map(|byte| black_box(vec![byte; 150_000])).collect();
            assert!((0..200u8).zip(&blocks).all(|(byte, block)| block[149_999] == byte));
        }
        [case, _] if case == "sites" => call_sites_have_buckets_of_their_own(),
        [case, code] if case == "exit_among_threads" => exit_among_threads(code.parse().unwrap()),
        // SAFETY: none, on purpose.
        [bug, size] => unsafe { commit(bug, size.parse().unwrap()) },
        _ => panic!("usage: misuse [CASE SIZE]"),
    }
}
