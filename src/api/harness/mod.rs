//! One input of a fuzzer, on the process's heap.

#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
mod coverage;
#[cfg(not(ravelin_without = "fuzz"))]
mod input;
#[cfg(not(ravelin_without = "fuzz"))]
mod replay;
#[cfg(not(ravelin_without = "fuzz"))]
mod shortcut;
mod target;
#[cfg(not(ravelin_without = "fuzz"))]
mod traced;

use core::fmt::{self, Write};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

#[cfg(all(fuzzing, not(ravelin_without = "fuzz")))]
pub use coverage::hide_own_counters;
#[cfg(not(ravelin_without = "fuzz"))]
pub use shortcut::FuzzAllocator;
#[cfg(not(ravelin_without = "fuzz"))]
pub use traced::check_traced;

#[cfg(ravelin_forwards)]
use crate::global::Stderr;
#[cfg(not(ravelin_forwards))]
use crate::report::Stderr;

/// Runs `test` as one input of a fuzzer, and then checks every block that it allocated or freed.
///
/// This needs [`Profile::Fuzz`](crate::Profile::Fuzz). [`fuzz_target!`](crate::fuzz_target) does all this for
/// `cargo fuzz`. Under another fuzzer, or to replay an input in a test, call this or [`fuzz_bytes`] yourself.
///
/// With [`fuzz_leaks`](crate::Options::fuzz_leaks), a `test` that leaves a block behind runs a second time, to
/// tell a leak from state that is made on first use. A block in its result counts as left behind.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// ravelin::configure!(ravelin::Options::new().profile(ravelin::Profile::Fuzz));
///
/// fn main() {
///     for input in ["a,b", ",,"] {
///         let fields = ravelin::fuzz_input(|| input.split(',').collect::<Vec<_>>().len());
///         assert!(fields >= 2);
///     }
/// }
/// ```
pub fn fuzz_input<R>(mut test: impl FnMut() -> R) -> R {
    run(None, |_| test())
}

/// Like [`fuzz_input`], and also finds stray reads. `test` gets a copy of `input` on the heap.
///
/// The blocks lie against guard pages. In a campaign, a hash of the bytes chooses at which end, and for one input in
/// [`guard_sample`](crate::Options::guard_sample) that they fault once freed. In a replay or a test, `test` runs twice
/// so that every way is tried.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// ravelin::configure!(ravelin::Options::new().profile(ravelin::Profile::Fuzz));
///
/// fn main() {
///     let size = ravelin::fuzz_bytes(b"a,b", |copy| ravelin::object_size(copy.as_ptr()));
///     assert_eq!(size, Some(3));
/// }
/// ```
pub fn fuzz_bytes<R>(input: &[u8], test: impl FnMut(&[u8]) -> R) -> R {
    run(Some(input), test)
}

fn run<R>(input: Option<&[u8]>, mut test: impl FnMut(&[u8]) -> R) -> R {
    static WRONG_PROFILE: AtomicBool = AtomicBool::new(false);
    #[cfg_attr(ravelin_without = "fuzz", allow(unused_mut, reason = "only an input sets it"))]
    let mut result = None;
    #[cfg(not(ravelin_without = "fuzz"))]
    input::run(input, &mut |bytes| {
        // The first run's result must not count as a leak of the second.
        drop(result.take());
        result = Some(test(bytes));
    });
    result.unwrap_or_else(|| {
        const REASON: &str = if cfg!(ravelin_without = "fuzz") {
            "this build has no `fuzz` heap"
        } else {
            "the profile is not `fuzz`"
        };
        note_once(&WRONG_PROFILE, format_args!("{REASON}, so inputs are not checked"));
        test(input.unwrap_or_default())
    })
}

/// Stops a harness whose blocks would all go unchecked.
#[track_caller]
pub fn require_serving() {
    #[cfg(not(ravelin_forwards))]
    assert!(
        super::serving::serving().rust
            || crate::global::heap().is_some_and(|heap| !heap.config.settings.enabled),
        "ravelin: the inherited global allocator is not Ravelin. Remove `allocator: inherited,` from `fuzz_target!`, \
         and leave the library's allocator out of fuzz builds:\n    #[cfg(not(fuzzing))]\n    #[global_allocator]"
    );
}

/// For a panic hook: a failed assertion may only be the effect of a stray write, which is then the finding.
pub fn check_before_panic() {
    if let Some(heap) = crate::global::started() {
        crate::global::verify_in(heap, "the check before a panic");
    }
}

#[cold]
fn note_once(said: &AtomicBool, text: fmt::Arguments<'_>) {
    if !said.swap(true, Relaxed) {
        let _ = writeln!(Stderr::new(), "ravelin: note: {text}");
    }
}
