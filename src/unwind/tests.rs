//! Walks real stacks, with the C runtime's own unwinder as the oracle.

extern crate std;

use core::ffi::{c_int, c_void};
use core::hint::black_box;
use std::sync::Mutex;
use std::vec::Vec;

use proptest::prelude::*;

use super::*;
use crate::sys::os::module;

#[allow(improper_ctypes, reason = "the runtime only passes the pointer on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(usize, &mut Vec<usize>) -> c_int,
        all: &mut Vec<usize>,
    ) -> c_int;
    safe fn _Unwind_GetIP(context: usize) -> usize;
}

fn collect(start: Frame) -> Vec<usize> {
    let mut all = Vec::new();
    walk(start, |address| {
        all.push(address);
        true
    });
    all
}

/// The return addresses above this function: ours, and the oracle's.
#[inline(never)]
fn both_stacks() -> (Vec<usize>, Vec<usize>) {
    extern "C" fn note(context: usize, all: &mut Vec<usize>) -> c_int {
        all.extend(Some(_Unwind_GetIP(context)).filter(|&address| address != 0));
        0
    }
    let mut expected = Vec::new();
    // SAFETY: the callback takes the argument given.
    unsafe { _Unwind_Backtrace(note, &mut expected) };
    expected.remove(0);
    (collect(Frame::here()), expected)
}

fn assert_whole_stack() {
    for _cold_then_cached in 0..2 {
        let (ours, expected) = both_stacks();
        assert!(ours.len() >= 3);
        assert_eq!(ours, expected);
    }
}

#[inline(never)]
fn nest(depth: usize, innermost: &dyn Fn()) {
    let padding = [0_u8; 700];
    if depth == 0 {
        innermost()
    } else {
        nest(depth - 1, innermost)
    }
    black_box(&padding);
    black_box(depth);
}

#[test]
fn racing_threads_see_their_whole_stacks() {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || (0..40).for_each(|depth| nest(depth + thread, &assert_whole_stack)));
        }
    });
}

#[test]
fn a_fingerprint_is_the_hash_of_the_walk_whether_or_not_its_rules_are_cached() {
    for depth in [0, 1, 5, 40, 200] {
        nest(depth, &|| {
            let start = Frame::here();
            let prints = [0, 3, 1000, 1000, 3].map(|depth| (depth, fingerprint(start, depth)));
            for (depth, print) in prints {
                let frames = collect(start).into_iter().take(depth);
                assert_eq!(print, frames.fold(0, |hash, address| absorb(hash, address as u64)));
            }
        });
    }
}

#[test]
fn the_visitor_can_stop_the_walk() {
    let mut visits = 0;
    walk(Frame::here(), |_| {
        visits += 1;
        visits < 2
    });
    assert_eq!(visits, 2);
}

#[test]
fn a_signal_context_leads_to_the_interrupted_callers() {
    static SEEN: Mutex<(Vec<usize>, Vec<usize>)> = Mutex::new((Vec::new(), Vec::new()));
    extern "C" fn handler(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: installed with `SA_SIGINFO`.
        let interrupted = unsafe { crate::sys::os::fault::interrupted_frame(&*context.cast()) };
        *SEEN.lock().unwrap() = (collect(interrupted), collect(Frame::here()));
    }
    // SAFETY: no other test uses this signal.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGUSR2, &action, core::ptr::null_mut());
        libc::raise(libc::SIGUSR2);
    }
    let (interrupted, in_handler) = &*SEEN.lock().unwrap();
    assert_eq!(in_handler.len(), 1, "the walk ends at the trampoline");
    // Debian and Alpine build musl without tables.
    if cfg!(target_env = "gnu") {
        assert!(interrupted.ends_with(&both_stacks().1[1..]), "{interrupted:x?}");
    }
}

#[test]
fn wild_registers_end_the_walk() {
    let real = Frame::here();
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping.
    let guard = unsafe { libc::mmap(core::ptr::null_mut(), 1 << 16, libc::PROT_NONE, flags, -1, 0) };
    for wild in [0, 8, guard as usize, real.sp + 1, 0x4141_4141_4141_4140, usize::MAX - 7] {
        let mut frame = real;
        (frame.sp, frame.fp) = (wild, wild);
        assert_eq!(collect(frame), []);
        assert_eq!([0; 2].map(|_| fingerprint(frame, 8)), [0; 2]);
    }
    let mut generated_code = real;
    generated_code.pc = guard as usize;
    assert_eq!(collect(generated_code), []);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    /// Whatever the instructions are, those past `pc` have no say, and none of them panics.
    #[test]
    fn later_instructions_do_not_change_a_rule(noise in prop::collection::vec(0..0x18_u8, 0..24), pc in 0..16_usize) {
        use crate::sys::arch::frame::DWARF_SP;
        use crate::sys::os::UnwindSegment;
        use rule::{Base, Saved};

        let cie = [0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, DWARF_SP as u8, 8, 0x90, 1];
        let covers = [0_usize.to_ne_bytes(), 16_usize.to_ne_bytes()].concat();
        let fde = [&22_u32.to_ne_bytes(), &covers[..], &[0x0e, 32, 0x48], &noise].concat();
        let length = |entry: &[u8]| (entry.len() as u32).to_ne_bytes();
        let bytes = [&length(&cie), &cie[..], &length(&fde), &fde].concat();
        fuzz_tables(&bytes, pc);
        let rule = tables::rule_from(&UnwindSegment { bytes: &bytes, address: 0, header: 0 }, 18, pc);
        let early = Rule::new(Base::StackPointer, 32, Saved::Below(8), Saved::InRegister);
        prop_assert!(rule == early || (pc >= 8 && rule.is_some()));
    }
}

#[cfg(not(target_feature = "crt-static"))]
mod libraries {
    use core::ffi::CStr;
    use std::ffi::CString;
    use std::sync::MutexGuard;

    use super::*;

    type Body<'a> = &'a mut dyn FnMut();

    /// One at a time, so that each is loaded where the last one was.
    struct Library {
        handle: *mut c_void,
        _turn: MutexGuard<'static, ()>,
    }

    fn build(extra: &[&str]) -> CString {
        let flags = [&["-O2", "-shared", "-fPIC", "-fomit-frame-pointer"], extra].concat();
        let path = ravelin_test_support::compile("tests/programs/unwind/library.c", &flags);
        CString::new(path.as_os_str().as_encoded_bytes()).unwrap()
    }

    impl Library {
        fn open(path: &CStr) -> Self {
            static TURN: Mutex<()> = Mutex::new(());
            let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            // SAFETY: the library has no constructors.
            let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
            assert!(!handle.is_null());
            Self { handle, _turn }
        }

        /// Runs `body` beneath the named function, whose address is returned.
        fn call(&self, name: &CStr, mut body: Body) -> usize {
            extern "C" fn back(body: &mut Body) {
                body();
            }
            // SAFETY: every function of the library has this type.
            let function: extern "C" fn(extern "C" fn(&mut Body), &mut Body) =
                unsafe { core::mem::transmute(libc::dlsym(self.handle, name.as_ptr())) };
            function(back, &mut body);
            function as usize
        }
    }

    impl Drop for Library {
        fn drop(&mut self) {
            // SAFETY: none of its code is running.
            unsafe { libc::dlclose(self.handle) };
        }
    }

    #[test]
    fn a_library_loaded_in_place_of_another_gets_its_own_rules() {
        let paths = [build(&["-DFRAME_BYTES=1024"]), build(&["-DFRAME_BYTES=2048"])];
        let mut last = 0;
        let reused = paths.iter().cycle().take(40).filter(|path| {
            let library = Library::open(path);
            let address = library.call(c"fixed_frame", &mut assert_whole_stack);
            let module = module::containing(address).unwrap();
            assert!(module.path() == path.as_bytes() && !module.is_permanent());
            core::mem::replace(&mut last, address) == address
        });
        assert!(reused.count() > 0 || cfg!(target_arch = "aarch64"), "no address was reused");
    }

    #[test]
    fn a_frame_of_variable_size_is_crossed() {
        Library::open(&build(&[])).call(c"variable_frame", &mut assert_whole_stack);
    }

    #[test]
    fn code_without_tables_ends_the_walk() {
        let path = build(&["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]);
        Library::open(&path).call(c"fixed_frame", &mut || {
            let last = *collect(Frame::here()).last().unwrap();
            assert_eq!(module::containing(last).unwrap().path(), path.as_bytes());
        });
    }

    #[test]
    fn a_coroutine_is_walked_to_its_start() {
        Library::open(&build(&[])).call(c"coroutine", &mut assert_whole_stack);
    }
}
