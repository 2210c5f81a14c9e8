//! A `SIGSEGV` handler that stays in front of the program's, and passes on what it cannot resume.
//!
//! A program may install its handler later, and chain from there to the one that it found: ours. So
//! each time that we step in front again we use another entry point, which remembers whom it
//! displaced. The chain then has no cycle: ours (1), the program's, ours (0), the default.
//! A program that installs one handler twice saves ours (1) as its predecessor. A signal that comes
//! back to an entry point therefore goes on to the one below.

use core::ffi::{c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{SIGABRT, SIGSEGV};

use super::signal::{Action, Displaced, Handler, send_to_self};
use super::tagging::{self, SEGV_MTEAERR, SEGV_MTESERR};
use crate::sys::arch::frame::Frame;
use crate::sys::os::{Fault, Judge};

const LEVELS: usize = 8;

static DISPLACED: [Displaced; LEVELS] = [const { Displaced::new() }; LEVELS];
static USED: AtomicUsize = AtomicUsize::new(0);
/// This code is about to be unloaded, but later destructors may still call it.
static IS_LEAVING: AtomicBool = AtomicBool::new(false);
/// Names the process in which a thread is changing the handler, so that a forked child is not held up by it.
static CHANGING: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Handlers<J>(PhantomData<J>);

impl<J: Judge> Handlers<J> {
    const ENTRIES: [Handler; LEVELS] = [
        Self::enter::<0>,
        Self::enter::<1>,
        Self::enter::<2>,
        Self::enter::<3>,
        Self::enter::<4>,
        Self::enter::<5>,
        Self::enter::<6>,
        Self::enter::<7>,
    ];

    pub(crate) fn were_installed() -> bool {
        USED.load(Relaxed) != 0
    }

    fn level_of(action: &Action) -> Option<usize> {
        Self::ENTRIES.iter().position(|&entry| action.runs(entry))
    }

    /// Makes sure that a fault comes here first. Usually one system call.
    pub(crate) fn step_in_front() {
        let Some(found) = Action::current(SIGSEGV).filter(|_| !IS_LEAVING.load(Relaxed)) else { return };
        let own_level = Self::level_of(&found);
        // A program that saves and restores handlers with `signal` loses their flags.
        if own_level.is_some() && found.takes_info() {
            return;
        }
        let this_process = !super::process::id();
        if CHANGING.swap(this_process, Acquire) == this_process {
            return;
        }
        if let Some(level) = own_level.or_else(|| Self::level_for(found)) {
            let replaced = DISPLACED[level].get().with(Self::ENTRIES[level]).install(SIGSEGV);
            // The program changed its handler just now. It gets its way until the next call.
            if let Some(newer) = replaced.filter(|replaced| !replaced.is_like(&found)) {
                newer.install(SIGSEGV);
            }
        }
        CHANGING.store(0, Release);
    }

    fn level_for(action: Action) -> Option<usize> {
        debug_assert!(CHANGING.load(Relaxed) != 0);
        let used = USED.load(Relaxed);
        DISPLACED.iter().take(used).position(|known| known.get().is_like(&action)).or_else(|| {
            // SAFETY: the caller holds `CHANGING`, and this level's entry point was never installed.
            unsafe { DISPLACED.get(used)?.set(action) };
            USED.store(used + 1, Relaxed);
            Some(used)
        })
    }

    /// Gives the signal back, before this code is unloaded.
    pub(crate) fn step_aside() {
        IS_LEAVING.store(true, Relaxed);
        if Self::were_installed()
            && let Some(level) = Action::current(SIGSEGV).as_ref().and_then(Self::level_of)
        {
            DISPLACED[level].get().install(SIGSEGV);
        }
    }

    /// libFuzzer hands each fault to the handler that it found, and counts on that one to end by `SIGABRT`,
    /// for which it has a handler that saves the input. A program that has one handler for both signals
    /// has had its say by now.
    fn would_lose_crash_handler(came_back: bool) -> bool {
        let (Some(current), Some(on_abort)) = (Action::current(SIGSEGV), Action::current(SIGABRT)) else {
            return false;
        };
        let is_handed_over = came_back || current.has_handler() && Self::level_of(&current).is_none();
        let mut on_fault = DISPLACED.iter().take(USED.load(Relaxed)).map(Displaced::get).chain([current]);
        is_handed_over && on_abort.has_handler() && !on_fault.any(|action| action.has_same_handler(&on_abort))
    }

    unsafe extern "C" fn enter<const LEVEL: usize>(
        _: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: these are the arguments of a running handler.
        unsafe { Self::handle(LEVEL, info, context) }
    }

    #[inline(never)]
    unsafe fn handle(level: usize, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel filled both in, unless a program chains here without them.
        let fault = unsafe {
            info.as_ref().filter(|info| info.si_code > 0 && !context.is_null()).map(|info| Fault {
                address: info.si_addr() as usize,
                is_wrong_tag: tagging::is_on() && matches!(info.si_code, SEGV_MTESERR | SEGV_MTEAERR),
                is_write: is_write(&*context.cast()),
                was_unchecked: was_unchecked(&*context.cast()),
                frame: interrupted_frame(&*context.cast()),
            })
        };
        if fault.as_ref().is_some_and(J::resolves) {
            return;
        }
        // SAFETY: passed on to the caller.
        let passed = unsafe { levels_passed(info, context) };
        let before = passed.map_or(0, |passed| passed.load(Relaxed));
        // SAFETY: the word is zero, or was stored below by a handler that is still running.
        let has_passed = |displaced| unsafe { Passage::includes(before, displaced) };
        let displaced = DISPLACED.iter().take(level + 1).rev().find(|displaced| !has_passed(displaced));
        let action = displaced.map_or(Action::DEFAULT, Displaced::get);
        let passage = displaced.map(|displaced| Passage { displaced, before });
        if let Some((passed, passage)) = passed.zip(passage.as_ref()) {
            passed.store(core::ptr::from_ref(passage) as usize, Relaxed);
        }
        // SAFETY: passed on to the caller.
        let was_handled = unsafe { action.forward(SIGSEGV, info, context) };
        if let Some(passed) = passed {
            passed.store(before, Relaxed);
        }
        if was_handled || fault.is_none() && action.ignores() {
            return;
        }
        if fault.is_some() && Self::would_lose_crash_handler(DISPLACED.iter().any(has_passed)) {
            super::process::abort();
        }
        // A real fault repeats by itself, and the core dump then shows its instruction.
        Action::DEFAULT.install(SIGSEGV);
        if fault.is_none() {
            send_to_self(SIGSEGV);
        }
    }
}

/// One level that a signal has been through, on that handler's stack. Every copy of Ravelin in a process
/// adds to the same list, and knows its own levels by their addresses.
#[repr(C)]
struct Passage {
    displaced: *const Displaced,
    before: usize,
}

impl Passage {
    /// # Safety
    /// `newest` is the address of a live passage, or lies in the first page, as an older release's flags do.
    unsafe fn includes(newest: usize, displaced: &Displaced) -> bool {
        // SAFETY: passed on to the caller, and each passage outlives those after it.
        let at = |address: usize| (address >= 4096).then(|| unsafe { &*(address as *const Self) });
        core::iter::successors(at(newest), |passage| at(passage.before))
            .any(|passage| core::ptr::eq(passage.displaced, displaced))
    }
}

/// The newest of this signal's passages. It is kept in `uc_link`, which the kernel
/// clears for each signal and never reads, so a handler that leaves by `siglongjmp` leaves none behind.
///
/// # Safety
/// The arguments are those of a running handler, and the result does not outlive it.
unsafe fn levels_passed<'a>(info: *mut libc::siginfo_t, context: *mut c_void) -> Option<&'a AtomicUsize> {
    /// In the kernel's signal frame. A program that chains with one argument passes leftovers.
    const CONTEXT_TO_INFO: isize = if cfg!(target_arch = "x86_64") { 304 } else { -128 };
    let is_kernels = (context as usize).wrapping_add_signed(CONTEXT_TO_INFO) == info as usize;
    // SAFETY: the frame is on this thread's stack, and the field is an aligned word.
    is_kernels.then(|| unsafe {
        AtomicUsize::from_ptr((&raw mut (*context.cast::<libc::ucontext_t>()).uc_link).cast())
    })
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn interrupted_frame(context: &libc::ucontext_t) -> Frame {
    let [pc, sp, fp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP];
    let register = |number: c_int| context.uc_mcontext.gregs[number as usize] as usize;
    Frame { pc: register(pc), sp: register(sp), fp: register(fp) }
}

#[cfg(target_arch = "aarch64")]
pub(crate) fn interrupted_frame(context: &libc::ucontext_t) -> Frame {
    let machine = &context.uc_mcontext;
    let [pc, sp, fp, lr] =
        [machine.pc, machine.sp, machine.regs[29], machine.regs[30]].map(|value| value as usize);
    Frame { pc, sp, fp, lr }
}

#[cfg(target_arch = "x86_64")]
fn was_unchecked(_: &libc::ucontext_t) -> bool {
    false
}

#[cfg(target_arch = "aarch64")]
fn was_unchecked(context: &libc::ucontext_t) -> bool {
    const TAG_CHECK_OVERRIDE: u64 = 1 << 25;
    context.uc_mcontext.pstate & TAG_CHECK_OVERRIDE != 0
}

#[cfg(target_arch = "x86_64")]
fn is_write(context: &libc::ucontext_t) -> Option<bool> {
    const WRITE: i64 = 1 << 1;
    Some(context.uc_mcontext.gregs[libc::REG_ERR as usize] & WRITE != 0)
}

/// The syndrome register is in one of the tagged records that follow the machine's registers.
#[cfg(target_arch = "aarch64")]
fn is_write(context: &libc::ucontext_t) -> Option<bool> {
    const RECORD_WORDS: usize = 512;
    const SYNDROME_TAG: u32 = 0x4553_5201;
    const DATA_ABORT: u64 = 0x24;
    const WRITE: u64 = 1 << 6;
    let end = (&raw const context.uc_mcontext).wrapping_add(1).cast::<u64>();
    // SAFETY: the records are the last 4096 bytes of the machine context.
    let mut records = unsafe { core::slice::from_raw_parts(end.sub(RECORD_WORDS), RECORD_WORDS) };
    while let [head, syndrome, ..] = *records {
        if head as u32 == SYNDROME_TAG {
            return Some(syndrome >> 26 & 0x3f == DATA_ABORT && syndrome & WRITE != 0);
        }
        let words = Some((head >> 32) as usize / 8).filter(|&words| words != 0)?;
        records = records.get(words..)?;
    }
    None
}

/// Whether `pc` may lie in the functions of libc that say where a stack is. Their lengths are not known.
pub(crate) fn is_in_stack_query(pc: usize) -> bool {
    let functions =
        [(libc::pthread_getattr_np as *const (), 1536), (libc::pthread_attr_destroy as *const (), 128)];
    functions.iter().any(|&(start, longest)| pc.wrapping_sub(start as usize) < longest)
}

/// An address in the main program's code.
pub(crate) fn entry_point() -> usize {
    super::process::auxiliary(libc::AT_ENTRY)
}
