//! Questions and orders for the process's heap.

use crate::block::Lookup;
use crate::global;
use crate::stats::Stats;

/// The size that was asked for the block that starts at `pointer`, or `None` if no live block does.
///
/// The canary follows the last requested byte, so a block never has more.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// let block = Box::new([0u8; 21]);
/// assert_eq!(ravelin::usable_size(block.as_ptr()), Some(21));
/// ```
#[must_use]
pub fn usable_size<T: ?Sized>(pointer: *const T) -> Option<usize> {
    match global::look_up(pointer.addr()) {
        Lookup::Live(block) if block.start == pointer.addr() => Some(block.size),
        _ => None,
    }
}

/// How many bytes from `pointer` on belong to its block.
///
/// Heap memory outside any live block gives zero, and memory that is not this heap's gives `None`.
/// The call takes no lock and does not read through the pointer.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// let block = Box::new([0u8; 100]);
/// let inside = &raw const block[40];
/// assert_eq!(ravelin::object_size(inside), Some(60));
/// drop(block);
/// assert_eq!(ravelin::object_size(inside), Some(0));
/// assert_eq!(ravelin::object_size(&raw const inside), None);
/// ```
#[must_use]
#[inline(always)]
pub fn object_size<T: ?Sized>(pointer: *const T) -> Option<usize> {
    match global::look_up(pointer.addr()) {
        Lookup::Foreign => None,
        Lookup::Live(block) if pointer.addr() >= block.start => {
            Some(block.end().saturating_sub(pointer.addr()))
        }
        _ => Some(0),
    }
}

/// Checks every canary, all padding and every freed slot now, while other threads go on.
///
/// Damage is reported like any heap bug, which aborts. With `abort` off, the result is the number of
/// reports.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// let _text = String::from("intact");
/// assert_eq!(ravelin::verify(), 0);
/// ```
pub fn verify() -> usize {
    global::started().map_or(0, |heap| global::verify_in(heap, "verify()"))
}

/// Gives free memory back to the system now, and returns whether there was any.
///
/// A few free slots of each size stay in each cache. So do those in the first thread's cache, unless that thread is the caller,
/// and under `typed` those in the pools of other threads.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// drop((0..10_000).map(Box::new).collect::<Vec<_>>());
/// assert!(ravelin::trim());
/// ```
pub fn trim() -> bool {
    global::trim()
}

/// Reads the statistics.
///
/// The call takes no lock and allocates nothing, so it holds no other thread up. It reads the metadata of
/// every slot, and so takes time in proportion to the heap's greatest size.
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
    let mut stats = Stats::default();
    if let Some(heap) = global::heap() {
        heap.count(&mut stats);
    }
    stats
}
