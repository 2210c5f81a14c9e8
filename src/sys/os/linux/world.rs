//! Stops every other thread for a moment, with all registers in memory. Gives up rather than hang.
//!
//! The signal is `SIGURG`: one that arrives late is ignored by default, and programs that handle it
//! must already bear spurious ones.

use core::arch::asm;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

use libc::SIGURG;

use super::call::call;
use super::procfs::{self, SignalState};
use super::signal::{Action, Blocked, Displaced};
use super::{futex, process, thread};

const MOST_THREADS: usize = 8192;

/// The pause after each round is twice the last: 0.4 s in all, or 13 ms for a thread that sleeps
/// with the signal blocked.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const ROUNDS: u32 = 13;
const ROUNDS_WHILE_BLOCKED: u32 = 8;

static BUSY: AtomicBool = AtomicBool::new(false);
/// Odd while threads are to stay stopped.
static EPOCH: AtomicU32 = AtomicU32::new(0);
static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
static TICKETS: [AtomicU64; MOST_THREADS] = [const { AtomicU64::new(0) }; MOST_THREADS];
static PROGRAMS_ACTION: Displaced = Displaced::new();

/// Runs `work` while no other thread runs, unless one cannot be stopped. `work` must take no lock.
pub(crate) fn while_stopped<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    if BUSY.swap(true, SeqCst) {
        return None;
    }
    let result = stop_and_run(work);
    BUSY.store(false, SeqCst);
    result
}

fn stop_and_run<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    debug_assert!(BUSY.load(SeqCst));
    let _signals = Blocked::all();
    let displaced = Action::current(SIGURG)?;
    // SAFETY: this thread holds `BUSY`.
    unsafe { PROGRAMS_ACTION.set(displaced) };
    Action::undisturbed(park).install(SIGURG)?;
    ARRIVALS.store(0, SeqCst);
    let epoch = EPOCH.fetch_add(1, SeqCst).wrapping_add(1);
    let result = stop_others(epoch).and_then(|()| with_registers_on_stack(work));
    // The program may have installed a handler before it stopped.
    if let Some(found) = displaced.install(SIGURG).filter(|found| !found.runs(park)) {
        found.install(SIGURG);
    }
    EPOCH.fetch_add(1, SeqCst);
    futex::wake(&EPOCH, i32::MAX);
    result
}

fn ticket(epoch: u32, thread: usize) -> u64 {
    u64::from(epoch) << 32 | thread as u64
}

fn stop_others(epoch: u32) -> Option<()> {
    let (own, mut times_blocked) = (thread::id(), 0);
    for round in 0..=ROUNDS {
        // A thread that stops during the round may just have started one that is not listed.
        let arrivals = ARRIVALS.load(SeqCst);
        let stopped = TICKETS.get(..arrivals)?;
        let (mut missing, mut blocked, mut awaited) = (false, false, false);
        procfs::threads(|thread| {
            let ticket = ticket(epoch, thread.id);
            if thread.id == own || stopped.iter().any(|seen| seen.load(SeqCst) == ticket) {
                return;
            }
            match thread.state_for(SIGURG) {
                SignalState::Exited => return,
                SignalState::BlockedRunning => {}
                SignalState::BlockedAsleep => blocked = true,
                // No further round: one that finds this thread waking takes it to be open to the signal.
                SignalState::Awaited => awaited = true,
                SignalState::Open => send_stop_signal(thread.id),
            }
            missing = true;
        })?;
        times_blocked += u32::from(blocked);
        if !missing {
            return Some(());
        } else if awaited || times_blocked > ROUNDS_WHILE_BLOCKED || round == ROUNDS {
            break;
        }
        futex::pause(FIRST_PAUSE.saturating_mul(1 << round));
    }
    None
}

/// The start of a `siginfo_t` that tells our signal from the program's.
fn stop_signal_info() -> [usize; 4] {
    [SIGURG as usize, libc::SI_QUEUE as u32 as usize, process::id(), EPOCH.as_ptr() as usize]
}

fn send_stop_signal(thread: usize) {
    let mut info = [0; size_of::<libc::siginfo_t>() / size_of::<usize>()];
    info[..4].copy_from_slice(&stop_signal_info());
    // SAFETY: the buffer is as long as a `siginfo_t`.
    let _ = unsafe {
        call(libc::SYS_rt_tgsigqueueinfo, [process::id(), thread, SIGURG as usize, info.as_ptr() as usize])
    };
}

/// The kernel has put the thread's registers on its stack.
extern "C" fn park(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let epoch = EPOCH.load(SeqCst);
    if epoch % 2 == 1 {
        if let Some(place) = TICKETS.get(ARRIVALS.fetch_add(1, SeqCst)) {
            place.store(ticket(epoch, thread::id()), SeqCst);
        }
        while EPOCH.load(SeqCst) == epoch {
            futex::wait(&EPOCH, epoch);
        }
    }
    // SAFETY: these are the arguments of a running handler.
    unsafe {
        if (*info).si_code != libc::SI_QUEUE || (*info).si_value().sival_ptr != EPOCH.as_ptr().cast() {
            PROGRAMS_ACTION.get().forward(signal, info, context);
        }
    }
}

/// Copies the registers that this thread's callers may still be using.
#[inline(never)]
fn with_registers_on_stack<R>(work: impl FnOnce() -> R) -> R {
    let mut saved = [0usize; 20];
    // SAFETY: the stores stay within the array.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
            "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
            in("rax") saved.as_mut_ptr(), options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
            "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "str x29, [x0, 80]",
            "stp d8, d9, [x0, 96]", "stp d10, d11, [x0, 112]", "stp d12, d13, [x0, 128]",
            "stp d14, d15, [x0, 144]",
            in("x0") saved.as_mut_ptr(), options(nostack, preserves_flags),
        );
    }
    let result = work();
    core::hint::black_box(&saved);
    result
}
