//! What the process's heap holds, and what it has done.

use crate::global;

/// A snapshot of the heap, from [`stats`]. Other threads may move while it is taken.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The number of live blocks.
    pub live_blocks: usize,
    /// The sum of their requested sizes.
    pub live_bytes: usize,
    /// The most memory that blocks ever held at once, counting whole slots.
    pub peak_bytes: usize,
    /// Memory of blocks, counting whole slots, and of free slots that still have their pages.
    pub resident_bytes: usize,
    /// Address space for blocks.
    pub mapped_bytes: usize,
    /// Guards placed since the start.
    pub guards_placed: usize,
    /// Protections that the kernel refused, or that would have taken too many mappings.
    pub guards_skipped: usize,
    /// Whether guards are page-table markers, which cost no mapping, and not made by `mprotect`.
    pub guard_markers: bool,
    /// Heap bugs reported.
    pub violations: usize,
}

/// Reads the statistics. This takes no lock, and time in proportion to the heap's size.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// let _block = vec![1u8; 5000];
/// assert!(ravelin::stats().live_bytes >= 5000);
/// ```
#[must_use]
pub fn stats() -> Stats {
    let Some(heap) = global::heap() else { return Stats::default() };
    let (space, ledger) = (heap.space, &heap.space.ledger);
    let in_slots = heap.config.classes.all().iter().map(|class| heap.caches.bags.count_live(class));
    let (live_blocks, live_bytes) =
        in_slots.fold(heap.large.count_live(), |sum, part| (sum.0 + part.0, sum.1 + part.1));
    Stats {
        live_blocks,
        live_bytes,
        peak_bytes: ledger.peak(),
        resident_bytes: ledger.held() + ledger.idle(),
        mapped_bytes: space.mapped(),
        guards_placed: space.guards.placed(),
        guards_skipped: space.guards.skipped(),
        guard_markers: space.guards.uses_markers(),
        violations: ledger.violations(),
    }
}
