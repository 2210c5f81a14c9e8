//! One input under `profile=fuzz`.

use core::sync::atomic::AtomicBool;

use super::note_once;
use crate::global;
use crate::home::fuzz::{Fuzz, Leftovers};
use crate::report::Violation;

uninstrumented! {
    /// Does nothing under another profile.
    pub(super) fn run(test: &mut dyn FnMut()) {
        let Some(fuzz) = global::heap().and_then(|heap| heap.fuzz) else { return };
        global::watch_faults();
        if run_once(fuzz, test).survivor.is_some()
            && fuzz.settings().fuzz_leaks
            && let Leftovers { survivor: Some(block), growth: growth @ 1.., .. } = run_once(fuzz, test)
        {
            global::raise(&Violation::Leak { block, growth }, "a second run of the input");
        }
    }
}

#[inline(always)]
fn run_once(fuzz: &Fuzz, test: &mut dyn FnMut()) -> Leftovers {
    static UNCLAIMED: AtomicBool = AtomicBool::new(false);
    struct EndOnPanic<'a>(&'a Fuzz);
    impl Drop for EndOnPanic<'_> {
        fn drop(&mut self) {
            self.0.end_input(&mut raise);
        }
    }

    fuzz.begin_input(&mut raise);
    let guard = EndOnPanic(fuzz);
    test();
    core::mem::forget(guard);
    let leftovers = fuzz.end_input(&mut raise);
    // An abort would make the fuzzer save an input that does not reproduce it.
    if let Some(violation) = leftovers.unclaimed {
        const WHY: &str = "no input is blamed: the pointer outlived its input, or strayed far from its block";
        note_once(&UNCLAIMED, format_args!("{violation}\n  {WHY}"));
    }
    leftovers
}

fn raise(violation: Violation, operation: &'static str) {
    global::raise(&violation, operation);
}
