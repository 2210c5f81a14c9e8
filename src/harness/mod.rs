//! One input of a fuzzer, on the process's heap.

mod shortcut;
mod target;

use core::fmt::{self, Write};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use shortcut::FuzzAllocator;

use crate::fuzz::{Arena, Remains};
use crate::global;
use crate::report::{Stderr, Violation};
use crate::sys::link;

/// Runs `test` as one input of a fuzzer, and then checks every block that it allocated or freed.
///
/// This needs [`Profile::Fuzz`](crate::Profile::Fuzz). [`fuzz_target!`](crate::fuzz_target) sets that and calls
/// this for `cargo fuzz`; call it yourself under another fuzzer, or to replay an input in a test.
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
    let mut result = None;
    run(&mut || {
        // The first run's result must not count as a leak of the second.
        drop(result.take());
        result = Some(test());
    });
    result.unwrap_or_else(test)
}

uninstrumented! {
    /// Does nothing under another profile.
    fn run(test: &mut dyn FnMut()) {
        static NO_ARENA: AtomicBool = AtomicBool::new(false);
        static SANITIZED: AtomicBool = AtomicBool::new(false);
        let Some(arena) = global::heap().and_then(|heap| heap.fuzz) else {
            return note_once(&NO_ARENA, format_args!("the profile is not `fuzz`, so inputs are not swept"));
        };
        if link::has_address_sanitizer() {
            note_once(&SANITIZED, format_args!("AddressSanitizer cannot see into this heap; use `--sanitizer none`"));
        }
        if run_once(arena, test).survivor.is_some()
            && arena.settings().fuzz_leaks
            && let Remains { survivor: Some(block), growth: growth @ 1.., .. } = run_once(arena, test)
        {
            global::raise(&Violation::Leak { block, growth }, "a second run of the input");
        }
    }
}

#[inline(always)]
fn run_once(arena: &Arena, test: &mut dyn FnMut()) -> Remains {
    static UNCLAIMED: AtomicBool = AtomicBool::new(false);
    struct EndOnPanic<'a>(&'a Arena);
    impl Drop for EndOnPanic<'_> {
        fn drop(&mut self) {
            self.0.end_input(&mut raise);
        }
    }

    arena.begin_input(&mut raise);
    let guard = EndOnPanic(arena);
    test();
    core::mem::forget(guard);
    let remains = arena.end_input(&mut raise);
    // An abort would make the fuzzer save an input that does not reproduce it.
    if let Some(violation) = remains.unclaimed {
        const WHY: &str = "no input is blamed: the pointer outlived its input, or strayed far from its block";
        note_once(&UNCLAIMED, format_args!("{violation}\n  {WHY}"));
    }
    remains
}

fn raise(violation: Violation, operation: &'static str) {
    global::raise(&violation, operation);
}

#[cold]
fn note_once(said: &AtomicBool, text: fmt::Arguments<'_>) {
    if !said.swap(true, Relaxed) {
        let _ = writeln!(Stderr::new(), "ravelin: note: {text}");
    }
}
