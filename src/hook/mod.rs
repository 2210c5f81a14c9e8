//! A heap bug as the program sees it, and the function that it names to hear of one.

mod frame;

use core::ops::Range;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

pub use frame::Frame;
#[cfg(feature = "std")]
pub use frame::Symbol;

/// Null, or a `fn(&Report)`.
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// A heap bug, as the hook of [`set_violation_hook`] sees it. With the feature `serde` it is `Serialize`.
///
/// ```
/// fn log(report: &ravelin::Report<'_>) {
///     eprintln!("level=fatal bug={:?} in={} block={:x?}", report.bug, report.operation, report.block);
/// }
///
/// ravelin::set_violation_hook(Some(log));
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report<'a> {
    /// The kind of bug, in the words that start the report: `heap overflow`, `double free` and so on.
    pub bug: &'a str,
    /// The rest of the report's first line. Its wording may change.
    pub message: &'a str,
    /// What noticed the bug, such as `free()`. The bug itself may have happened long before.
    pub operation: &'a str,
    /// The addresses of the block concerned, if there is one. It may be freed and unmapped.
    pub block: Option<Range<usize>>,
    /// The size of the block, or of the allocation that was refused.
    pub size: Option<usize>,
    /// For a size mismatch: the size that the program released the block with.
    pub claimed_size: Option<usize>,
    /// From the start of the block to the first damaged byte, the faulting access or the bad pointer.
    pub offset: Option<isize>,
    /// The same for one bug in every run of the same build. It is serialized as in a log: as hexadecimal text.
    #[cfg_attr(feature = "serde", serde(serialize_with = "as_hexadecimal"))]
    pub fingerprint: u64,
    /// The stack that noticed the bug, innermost first. It starts inside the allocator, unless the bug faulted.
    pub frames: &'a [Frame],
    /// The stack that made the block. Empty unless the block was [trapped](crate::Profile::Trap).
    pub allocated_at: &'a [Frame],
    /// The stack that freed it, likewise.
    pub freed_at: &'a [Frame],
}

#[cfg(feature = "serde")]
fn as_hexadecimal<S: serde::Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{number:016x}"))
}

/// Names the function to call after each report of a heap bug, or with `None` removes it.
///
/// The hook runs on the thread that noticed the bug, after the report is written and before the process
/// aborts. Several threads may be in it at once. It cannot prevent the abort: the
/// [`abort`](crate::Options::abort) option does.
///
/// The allocator holds no lock meanwhile, so the hook may allocate. The *program* may hold any of its own,
/// since the call comes from inside an allocation or a free. A heap bug inside the hook is reported without
/// calling the hook again, and a panic in it aborts. For a bug that faults, the call comes from a signal
/// handler, on a stack of 2 MiB.
///
/// ```
/// use std::alloc::{GlobalAlloc, Layout};
/// use std::sync::Mutex;
///
/// ravelin::configure!(not_global: ravelin::Options::new().abort(false));
/// static BUGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
///
/// fn main() {
///     ravelin::set_violation_hook(Some(|report| BUGS.lock().unwrap().push(report.bug.into())));
///     let layout = Layout::new::<u64>();
///     unsafe {
///         let block = ravelin::Ravelin.alloc(layout);
///         ravelin::Ravelin.dealloc(block, layout);
///         ravelin::Ravelin.dealloc(block, layout);
///     }
///     assert_eq!(*BUGS.lock().unwrap(), ["double free"]);
/// }
/// ```
pub fn set_violation_hook(hook: Option<fn(&Report<'_>)>) {
    HOOK.store(hook.map_or(core::ptr::null_mut(), |hook| hook as *mut ()), Release);
}

pub(crate) fn current() -> Option<fn(&Report<'_>)> {
    // SAFETY: see `HOOK`. Null is `None`.
    unsafe { core::mem::transmute::<*mut (), Option<fn(&Report<'_>)>>(HOOK.load(Acquire)) }
}
