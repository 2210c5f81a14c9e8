//! The program's own function, called after each report.

use core::fmt::{self, Write};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::report::Violation;
use crate::sys::os::thread;

/// Null, or a `fn(&Report)`.
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// The threads that are inside the hook. Zero is a free place.
static INSIDE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

/// A heap bug, as the hook of [`set_violation_hook`] sees it.
///
/// ```
/// fn log(report: &ravelin::Report<'_>) {
///     eprintln!("level=fatal bug={:?} in={} block={:x?}", report.bug, report.operation, report.block);
/// }
///
/// ravelin::set_violation_hook(Some(log));
/// ```
#[derive(Clone, Debug)]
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
/// handler, whose stack may be small.
///
/// ```
/// use std::alloc::{GlobalAlloc, Layout};
/// use std::sync::Mutex;
///
/// ravelin::configure!(ravelin::Options::new().abort(false));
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

/// Calls the hook, unless this thread is inside it. The ABI makes a panic abort: no allocator may unwind.
#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
pub(super) extern "C" fn call(violation: &Violation, operation: &str) {
    // SAFETY: see `HOOK`. Null is `None`.
    let hook = unsafe { core::mem::transmute::<*mut (), Option<fn(&Report<'_>)>>(HOOK.load(Acquire)) };
    let Some((hook, place)) = hook.and_then(|hook| Some((hook, enter()?))) else { return };
    let mut line = FirstLine { bytes: [0; 200], len: 0 };
    let _ = write!(line, "{violation}");
    let (bug, message) = line.as_str().split_once(": ").unwrap_or((line.as_str(), ""));
    hook(&Report { bug, message, operation, block: violation.block().map(|block| block.start..block.end()) });
    place.store(0, Relaxed);
}

fn enter() -> Option<&'static AtomicUsize> {
    // Unlike a thread pointer, a number that `fork` leaves behind here names no thread of the child.
    let me = thread::id() + 1;
    if INSIDE.iter().any(|place| place.load(Relaxed) == me) {
        return None;
    }
    INSIDE.iter().find(|place| place.compare_exchange(0, me, Relaxed, Relaxed).is_ok())
}

/// Takes text up to the first line break, or until it is full.
struct FirstLine {
    bytes: [u8; 200],
    len: usize,
}

impl FirstLine {
    fn as_str(&self) -> &str {
        self.bytes[..self.len].utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl Write for FirstLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            *self.bytes.get_mut(self.len).filter(|_| byte != b'\n').ok_or(fmt::Error)? = byte;
            self.len += 1;
        }
        Ok(())
    }
}
