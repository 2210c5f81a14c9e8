//! The one table of options. It feeds the parser, the Rust builder, the help text and the manual.

use super::value::{FromRaw, Kind, Row, Safer};
use super::{GuardPlace, LogFormat, Options, Path, Profile, Tagging};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Or the greatest size, where pointers are too narrow for that.
const TIB: usize = MIB.saturating_mul(MIB);

/// Each row has a name, a type, the valid values, the change that `locked` allows, and the defaults.
macro_rules! options {
    ($(
        $(#[doc = $help:literal])+
        $name:ident: $type:ty, $kind:expr, $safer:ident $(but $special:ident under $under:ident)?,
        $default:expr $(, $($profile:ident)|+ => $value:expr)*;
    )+) => {
        #[allow(non_camel_case_types, reason = "named after the options")]
        #[derive(Clone, Copy)]
        pub(super) enum Index { $($name),+ }

        impl Index {
            pub(super) const ALL: [Self; COUNT] = [$(Self::$name),+];
        }

        pub(super) const COUNT: usize = [$(Index::$name),+].len();

        pub(super) static ROWS: [Row; COUNT] = [$(
            Row {
                name: stringify!($name),
                help: concat!($($help),+),
                kind: $kind,
                safer: |profile| match profile { $(Profile::$under => Safer::$special,)? _ => Safer::$safer },
            }
        ),+];

        /// Every option's value under `profile`.
        pub(super) fn defaults(profile: Profile) -> [u64; COUNT] {
            [$({
                #[allow(clippy::match_single_binding, reason = "some options are the same in every profile")]
                let value: $type = match profile { $($(Profile::$profile)|+ => $value,)* _ => $default };
                value as u64
            }),+]
        }

        /// The options in force.
        pub(crate) struct Settings { $(pub(crate) $name: $type,)+ pub(crate) log: Path, pub(crate) heap_profile: Path }

        impl Settings {
            pub(super) fn from_values(values: &[u64; COUNT], [log, heap_profile]: [Path; 2]) -> Self {
                Self { $($name: FromRaw::from_raw(values[Index::$name as usize]),)+ log, heap_profile }
            }

            pub(super) fn values(&self) -> [u64; COUNT] {
                [$(self.$name as u64),+]
            }
        }

        impl Options {$(
            $(#[doc = $help])+
            ///
            /// ```
            #[doc = concat!("ravelin::configure!(ravelin::Options::new().", stringify!($name), "(", example!($name, $default), "));")]
            /// # fn main() {}
            /// ```
            #[must_use]
            pub const fn $name(mut self, value: $type) -> Self {
                assert!($kind.allows(value as u64), concat!("`", stringify!($name), "` is out of range"));
                self.given[Index::$name as usize] = Some(value as u64);
                self
            }
        )+}
    };
}

macro_rules! example {
    (profile, $default:expr) => {
        "ravelin::Profile::Strict"
    };
    (log_format, $default:expr) => {
        "ravelin::LogFormat::Json"
    };
    (tagging, $default:expr) => {
        "ravelin::Tagging::Sync"
    };
    (guard_place, $default:expr) => {
        "ravelin::GuardPlace::After"
    };
    ($name:ident, $default:expr) => {
        stringify!($default)
    };
}

options! {
    /// The row of defaults that the other options start from.
    profile: Profile, Kind::Profile, Unchanged, Profile::Default, Lean => Profile::Lean, Strict => Profile::Strict,
        Typed => Profile::Typed, Trap => Profile::Trap, Fuzz => Profile::Fuzz, Sweep => Profile::Sweep;

    /// Least bits of entropy in a new address, counting the choice of slot and of offset.
    entropy: usize, Kind::Count(0, 12), Higher but Unchanged under Typed, 6, Lean => 5, Strict => 8;
    /// Least number of free slots that each allocation chooses from.
    candidates: usize, Kind::Count(1, 4096), Higher, 2, Strict => 256;
    /// Frees of its size that a freed slot waits for before it can be chosen again.
    delay: usize, Kind::Count(0, 16384), Higher, 32, Lean => 16, Strict => 64;
    /// Shortens the delay of big slots, so that this much memory waits in a queue, or else one slot.
    delay_bytes: usize, Kind::Size(0, 1024 * MIB), Higher, 16 << 10, Lean => 4 * KIB, Strict => 64 * KIB;
    /// Share of a slot, on average, that is kept for placing the block at a random offset.
    offset_reserve: usize, Kind::Percent(0, 75), Higher but Unchanged under Typed, 12, Lean => 0, Strict => 50, Sweep => 6;
    /// Least number of offsets that a block can have in its slot.
    min_offsets: usize, Kind::Count(1, 256), Higher but Unchanged under Typed, 2, Lean | Sweep => 1, Strict => 4;
    /// Sets of sub-bags that call sites are spread over, for blocks of up to 1 KiB. An address stays with its set.
    buckets: usize, Kind::Count(1, 16), Higher, 1, Strict => 8;
    /// Other free slots that each allocation checks.
    neighbours: usize, Kind::Count(0, 64), Higher, 2;
    /// Share of sub-bags that are followed by a guard page. Above half, sub-bags are also kept to 64 KiB.
    guard_rate: usize, Kind::Percent(0, 100), Higher, 10, Strict => 100;
    /// Share of slots, chosen at random, that are never used, so that some overflows hit nothing.
    overprovision: usize, Kind::Percent(0, 75), Higher, 0;
    /// Put a keyed canary after each block, and check it and the slot's padding. Make empty blocks fault.
    canary: bool, Kind::Switch, Higher, true;
    /// Wipe freed slots, and check that they stay zero.
    wipe: bool, Kind::Switch, Higher, true;
    /// Freed slots of this size and more also hold a canary, which shows a write of zeroes.
    free_canary_from: usize, Kind::Size(0, 2 * MIB), Lower, 4 << 10, Strict => 0;
    /// Freed slots of this size and more are checked by their canary alone before reuse.
    scan_limit: usize, Kind::Size(0, 2 * MIB), Higher, 2 << 20, Lean => 4 * KIB;
    /// Blocks above this size get a mapping of their own between guard pages.
    large_above: usize, Kind::Size(4 * KIB, MIB), Lower but Unchanged under Typed, 128 << 10, Strict => 64 * KIB,
        Typed | Trap => MIB;
    /// Address space that freed large blocks keep, so that stale pointers fault. Under `fuzz`: all freed memory that waits.
    quarantine: usize, Kind::Size(0, TIB), Higher, 256 << 20, Strict => 1024 * MIB, Fuzz => 64 * MIB;
    /// While a program churns large blocks, reuse their memory after a short delay instead of the quarantine.
    warm_mappings: bool, Kind::Switch, Lower, true, Strict => false;
    /// Keep freed memory from reuse while a pointer to it remains, and search for those when this share of the memory in use has been freed. Zero means never.
    sweep_at: usize, Kind::Percent(0, 100), Higher, 0, Sweep => 25;
    /// Report a wrong size given to `delete`, `free_sized` or Rust's `dealloc`.
    check_size: bool, Kind::Switch, Higher, true;
    /// Report a block of `malloc`, `new`, `new[]` or Rust that is released as another kind.
    check_kind: bool, Kind::Switch, Higher, false, Strict | Fuzz => true;
    /// Abort after a report. If off, the program goes on and the damaged slot is never used again.
    abort: bool, Kind::Switch, Higher, true;
    /// Explain a fault on a guard page or a freed large block, before the program's own handler gets it.
    /// Always on under `trap`, and with `trap_sample` or `guard_sample`.
    explain_faults: bool, Kind::Switch, Higher, false;
    /// Use Arm's memory tags where the CPU has them, so that an access outside a live block faults.
    tagging: Tagging, Kind::Tagging, Unchanged, Tagging::Off;
    /// Put about one allocation in this many against a guard page, so that stray reads fault too. Zero means none.
    /// Under `fuzz` every input has guards, and in one of this many, freed blocks fault too.
    guard_sample: usize, Kind::Count(0, 1 << 30), Unchanged, 0, Fuzz => 4;
    /// Guarded samples that may be live at once. Zero means 8192 divided by `guard_sample`, and at least 256.
    guard_stock: usize, Kind::Count(0, 1 << 20), Unchanged, 0;
    /// Which end of a guarded sample has the guard. `tight` is `after` with only the alignment that the size implies.
    guard_place: GuardPlace, Kind::GuardPlace, Unchanged, GuardPlace::Either;
    /// Trap about one allocation in this many, so that a use after its free faults. Zero means none.
    trap_sample: usize, Kind::Count(0, 1 << 30), Unchanged, 0;
    /// Memory that trapping may add: page tables, records, call stacks, and the pages of samples.
    trap_memory: usize, Kind::Size(256 * KIB, TIB), Higher, 8 << 20, Trap => 1024 * MIB;
    /// Memory mappings that trapping may add.
    trap_mappings: usize, Kind::Count(0, 1 << 30), Higher, 32768;
    /// Check every canary and free slot when the program exits.
    verify_at_exit: bool, Kind::Switch, Higher, false, Fuzz => true;
    /// Under `typed`: calls on the stack that make up the context of an allocation without a token.
    context_depth: usize, Kind::Count(0, 256), Higher, 8;
    /// Under `typed`: pools that a thread may have, one for each context and size class. Further contexts share.
    context_limit: usize, Kind::Count(0, 1 << 30), Higher, 1 << 17;
    /// Under `typed`: allocations after which a pool gets the full entropy and delay, and memory of its own.
    small_pool_blocks: usize, Kind::Count(0, 1 << 30), Lower, 256;

    /// Fail allocations that would take the heap past this size. Zero means no limit.
    memory_limit: usize, Kind::Size(0, TIB.saturating_mul(256)), Unchanged, 0, Fuzz => 1024 * MIB;
    /// Report an allocation that `memory_limit` refuses, as if it were a heap bug.
    report_limit: bool, Kind::Switch, Unchanged, false, Fuzz => true;
    /// Under `fuzz`: report an input that leaves more blocks live each time that it runs.
    fuzz_leaks: bool, Kind::Switch, Higher, false;
    /// Under `fuzz`: the byte that fills new memory.
    fuzz_fill: usize, Kind::Count(0, 255), Either but Unchanged under Fuzz, 0xfa;
    /// Free memory that is kept for reuse after a peak, until it has lain unused for a while.
    retain: usize, Kind::Size(0, TIB), Either, 32 << 20, Lean => 24 * MIB, Strict => 128 * MIB;
    /// Size classes for each doubling of the size, up to 32 KiB. Rounded down to a power of two, and to 64 over all buckets.
    class_steps: usize, Kind::Count(4, 16), Unchanged, 8, Strict => 4;
    /// Slots above this size are served from one cache for all, instead of each core's own.
    thread_cache_limit: usize, Kind::Size(0, 64 * KIB), Unchanged, 32 << 10, Lean | Strict => 4 * KIB;
    /// Ask for transparent huge pages for big blocks and for size classes that have grown large.
    huge_pages: bool, Kind::Switch, Lower, true, Lean | Strict => false;
    /// Call `madvise`. Off suits seccomp filters that kill on it; free memory then stays resident.
    madvise: bool, Kind::Switch, Higher, true;
    /// Past `guard_mappings`, make guard pages with `MADV_GUARD_INSTALL` where the kernel has it.
    guard_markers: bool, Kind::Switch, Higher, true;
    /// Memory mappings that guard pages and freed large blocks may add.
    guard_mappings: usize, Kind::Count(0, 1 << 30), Higher, 16384;
    /// Use no AES or wide vector instructions for scans, wipes and the fast path.
    portable: bool, Kind::Switch, Either, false;
    /// Check the whole heap every few seconds, and give idle memory back, in a thread that takes at most 5% of a core.
    background: bool, Kind::Switch, Higher, false;
    /// Write each report as lines of text, or as one line of JSON.
    log_format: LogFormat, Kind::Format, Either, LogFormat::Text;
    /// Mean bytes between the samples of a heap profile. Zero means none, or 512k once `heap_profile` is set.
    heap_sample: usize, Kind::Size(0, TIB), Either, 0;
    /// If off, the shared libraries hand every call to glibc's allocator.
    enabled: bool, Kind::Switch, Higher, true;
    /// Derive the key and every random choice from this number. Zero asks the kernel. For tests only.
    seed: u64, Kind::Count(0, usize::MAX), Unchanged, 0, Fuzz => 1;
    /// When compiled in or in the configuration file: let what comes later strengthen the options, but not weaken them.
    locked: bool, Kind::Switch, Higher, false;
    /// Print this table, with the values in force, at start-up.
    help: bool, Kind::Switch, Either, false;
}
