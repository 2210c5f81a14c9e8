//! What the process's heap holds, and what it has done.

mod classes;

pub use classes::ClassStats;
use classes::Classes;

/// A snapshot of the heap, from [`stats`](crate::stats()).
///
/// Other threads may move while it is taken, so its figures need not be from the same instant. None of
/// them counts the allocator's metadata.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// drop(vec![1u8; 8 << 20]);
/// let stats = ravelin::stats();
/// assert!(stats.peak_bytes >= 8 << 20 && stats.held_bytes < 8 << 20);
/// ```
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// The number of live blocks, large ones included.
    pub live_blocks: usize,
    /// The sum of their requested sizes.
    pub live_bytes: usize,
    /// The number of live blocks that have a mapping of their own.
    pub large_blocks: usize,
    /// The sum of their requested sizes.
    pub large_bytes: usize,
    /// What [`memory_limit`](crate::Options::memory_limit) bounds: large blocks, the whole slots of all
    /// other live blocks, and the spare slots that caches have fetched for their next allocations.
    /// A trapped or guarded block counts with its requested size.
    pub held_bytes: usize,
    /// The most that `held_bytes` has been.
    pub peak_bytes: usize,
    /// `held_bytes`, and the freed slots whose pages have not yet gone back to the system.
    ///
    /// This is the allocator's estimate, not the kernel's count. It includes pages that the program never
    /// touched, and leaves out each cache's candidates and delayed slots.
    pub resident_bytes: usize,
    /// Address space for blocks, with its guards and the quarantine.
    pub mapped_bytes: usize,
    /// Guards placed since the start, whether or not they are still there.
    pub guards_placed: usize,
    /// Protections that the kernel refused, or that would have taken too many mappings.
    pub guards_skipped: usize,
    /// Whether some guards are page-table markers, because [`guard_mappings`](crate::Options::guard_mappings) ran out.
    pub guard_markers: bool,
    /// Heap bugs reported.
    pub violations: usize,
    /// Blocks trapped since the start, under [`Profile::Trap`](crate::Profile::Trap) or as samples.
    pub trapped_blocks: usize,
    /// Blocks that were to be trapped, but got the default protections for want of a budget.
    pub trap_misses: usize,
    /// How often the addresses of freed trapped blocks were reclaimed.
    pub trap_reclaims: usize,
    /// Under `typed`: the pools of all threads, one for each context and size class that a thread has met.
    pub typed_pools: usize,
    /// Those of them that have grown to the full entropy and delay.
    pub typed_full_pools: usize,
    /// Blocks whose context had to share a pool, because their thread had reached
    /// [`context_limit`](crate::Options::context_limit).
    pub typed_merged_blocks: usize,
    /// Addresses that were unmapped early, at a limit on address space. They may have changed their size class.
    pub given_up_bytes: usize,
    /// Blocks that [`guard_sample`](crate::Options::guard_sample) has put against a guard page since the start.
    pub guarded_blocks: usize,
    /// Samples that got the default protections, because their call site had its share of the stock or none was left.
    pub guard_misses: usize,
    /// With [`sweep_at`](crate::Options::sweep_at): the searches for pointers to freed memory so far.
    pub sweeps: usize,
    /// Those of them that may have missed a pointer.
    pub inexact_sweeps: usize,
    /// The longest time for which one has stopped the program, in microseconds.
    pub longest_pause_us: usize,
    /// Freed memory that waits for a sweep, or that the last one held back. A large block counts with its addresses.
    pub quarantined_bytes: usize,
    /// The part of it that the last sweep found a pointer to.
    pub referenced_bytes: usize,
    pub(crate) classes: Classes,
}

impl Stats {
    /// The live blocks that are not large, by rising slot size. Sizes without a live block are left out.
    ///
    /// Trapped and guarded blocks, and those that [`Profile::Fuzz`](crate::Profile::Fuzz) places, are in no class.
    ///
    /// ```
    /// #[global_allocator]
    /// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
    ///
    /// let _names: Vec<String> = (0..1000).map(|_| "x".repeat(100)).collect();
    /// let stats = ravelin::stats();
    /// let fullest = stats.classes().iter().max_by_key(|class| class.live_blocks).unwrap();
    /// assert!(fullest.live_blocks >= 1000 && fullest.slot_size > 100);
    /// ```
    #[must_use]
    pub fn classes(&self) -> &[ClassStats] {
        self.classes.as_slice()
    }

    pub(crate) fn add_live(&mut self, blocks: usize, bytes: usize) {
        self.live_blocks += blocks;
        self.live_bytes += bytes;
    }
}

/// The bytes that are held now, that lie idle, and that were held at most.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) held: usize,
    pub(crate) idle: usize,
    pub(crate) peak: usize,
}
