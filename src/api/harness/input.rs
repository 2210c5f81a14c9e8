//! One input under `profile=fuzz`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::{note_once, replay, shortcut};
use crate::block::{Claim, Kind, Request};
use crate::global;
use crate::mode::fuzz::{Fuzz, Guarding, Leftovers};
use crate::report::Violation;

uninstrumented! {
    /// Does nothing under another profile. Without an `input`, `test` gets no bytes and no guards.
    pub(super) fn run(input: Option<&[u8]>, test: &mut dyn FnMut(&[u8])) {
        let Some(fuzz) = global::heap().and_then(|heap| heap.modes.fuzz) else { return };
        let settings = fuzz.settings();
        let (first, second) = match input.filter(|_| settings.guard_sample != 0) {
            None => (Guarding::default(), None),
            Some(_) if replay::is_replay() => (Guarding::EVERY_WAY[0], Some(Guarding::EVERY_WAY[1])),
            Some(input) => (Guarding::of_input(input, fuzz.seed, settings.guard_sample), None),
        };
        // A look at the handler is a system call, so after the first only inputs that make others take one.
        static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
        if settings.explain_faults || first.closes_left > 0 || settings.guard_sample != 0 && !HAS_LOOKED.load(Relaxed) {
            HAS_LOOKED.store(true, Relaxed);
            global::watch_faults();
        }
        let may_leak = run_once(fuzz, input, first, test).survivor.is_some() && settings.fuzz_leaks;
        if (may_leak || second.is_some())
            && let Leftovers { survivor: Some(block), growth: growth @ 1.., .. } =
                run_once(fuzz, input, second.unwrap_or(first), test)
            && may_leak
        {
            global::raise(&Violation::Leak { block, growth }, "a second run of the input");
        }
    }
}

#[inline(always)]
fn run_once(fuzz: &Fuzz, input: Option<&[u8]>, guarding: Guarding, test: &mut dyn FnMut(&[u8])) -> Leftovers {
    static UNCLAIMED: AtomicBool = AtomicBool::new(false);
    struct EndOnPanic<'a>(&'a Fuzz);
    impl Drop for EndOnPanic<'_> {
        fn drop(&mut self) {
            self.0.end_input(&mut raise);
        }
    }

    fuzz.begin_input(&mut raise);
    let guard = EndOnPanic(fuzz);
    fuzz.set_guarding(guarding);
    match input {
        Some(input) => run_on_a_copy(fuzz, input, test),
        None => test(&[]),
    }
    core::mem::forget(guard);
    let leftovers = fuzz.end_input(&mut raise);
    // An abort would make the fuzzer save an input that does not reproduce it.
    if let Some(violation) = leftovers.unclaimed {
        const WHY: &str = "no input is blamed: the pointer outlived its input, or strayed far from its block";
        note_once(&UNCLAIMED, format_args!("{violation}\n  {WHY}"));
    }
    leftovers
}

/// The fuzzer's own buffer has no guards, and in Rust is not even on this heap.
#[inline(always)]
fn run_on_a_copy(fuzz: &Fuzz, input: &[u8], test: &mut dyn FnMut(&[u8])) {
    struct Copied<'a>(&'a Fuzz, *mut u8);
    impl Drop for Copied<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            // Nothing of this input's runs any more, so the copy is not worth two system calls.
            self.0.set_guarding(Guarding::default());
            // SAFETY: the copy is this value's, and the test that borrowed it has ended.
            unsafe { shortcut::free(self.0, self.1, Claim::unsized_of(Kind::Malloc)) };
        }
    }

    let Some(start) = shortcut::allocate(Request::malloc(input.len()), 1) else { return test(input) };
    let _copied = Copied(fuzz, start);
    // SAFETY: the block is new and long enough, and outlives the call.
    test(unsafe {
        start.copy_from_nonoverlapping(input.as_ptr(), input.len());
        core::slice::from_raw_parts(start, input.len())
    });
}

fn raise(violation: Violation, operation: &'static str) {
    global::raise(&violation, operation);
}
