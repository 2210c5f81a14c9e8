//! Where stopped threads wait, and take a share of the work.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use core::time::Duration;

use super::handler::{self, Installed};
use crate::sys::os::linux::{futex, thread};

/// The stack that a helper needs. A thread with less left on its signal stack only waits.
const ROOM_TO_HELP: usize = if cfg!(ravelin_unoptimised) { 32 << 10 } else { 4 << 10 };

const CLOSED: usize = 0;
const NOBODY: usize = 1;

/// `CLOSED`, `NOBODY`, or the address of the thread that was parked last.
static NEWEST: AtomicUsize = AtomicUsize::new(CLOSED);
static ARRIVALS: AtomicU32 = AtomicU32::new(0);
/// The arrival that wakes the stopping thread.
static AWAITED: AtomicU32 = AtomicU32::new(0);
/// Changes whenever parked threads have something to look at.
static NEWS: AtomicU32 = AtomicU32::new(0);
static JOB: AtomicPtr<&(dyn Fn() + Sync)> = AtomicPtr::new(core::ptr::null_mut());
static HELPERS: AtomicU32 = AtomicU32::new(0);

/// Where a thread's own memory lies.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    /// Its registers lie just above this address, which may be on its signal stack.
    pub(crate) registers: usize,
    /// The stack pointer of the code that was interrupted.
    pub(crate) pointer: usize,
    pub(crate) thread_pointer: usize,
}

impl Stack {
    #[inline(never)]
    pub(super) fn here() -> Self {
        let local = 0u8;
        let pointer = core::hint::black_box(&raw const local) as usize;
        Self { registers: pointer, pointer, thread_pointer: thread::identity() }
    }
}

/// A stopped thread. It lies on that thread's stack, until the thread is let go.
pub(super) struct Parked {
    pub(super) id: u32,
    pub(super) stack: Stack,
    before: AtomicUsize,
    may_go: AtomicBool,
}

/// While this lives, a thread that gets the signal is parked.
pub(super) struct Gate {
    _handler: Installed,
}

impl Gate {
    pub(super) fn open(handler: Installed) -> Self {
        debug_assert!(NEWEST.load(SeqCst) == CLOSED);
        NEWEST.store(NOBODY, SeqCst);
        Self { _handler: handler }
    }

    /// Newest first.
    pub(super) fn parked(&self) -> impl Iterator<Item = &Parked> {
        // SAFETY: a listed thread stays where it is until the gate is dropped.
        let at = |address: usize| (address > NOBODY).then(|| unsafe { &*(address as *const Parked) });
        core::iter::successors(at(NEWEST.load(SeqCst)), move |parked| at(parked.before.load(SeqCst)))
    }

    /// Counts up, and wraps.
    pub(super) fn arrivals(&self) -> u32 {
        ARRIVALS.load(SeqCst)
    }

    /// Waits until [`Self::arrivals`] has reached `count`, or for at most `limit`.
    pub(super) fn await_arrivals(&self, count: u32, limit: Duration) {
        AWAITED.store(count, SeqCst);
        loop {
            let seen = self.arrivals();
            let has_come = seen.wrapping_sub(count) as i32 >= 0;
            if has_come
                || futex::sleep(ARRIVALS.as_ptr() as usize, seen, Some(limit)).is_err()
                    && self.arrivals() == seen
            {
                return;
            }
        }
    }

    pub(super) fn share(&self, helpers: usize, mut job: &(dyn Fn() + Sync)) {
        JOB.store((&raw mut job).cast(), SeqCst);
        if helpers > 0 {
            NEWS.fetch_add(1, SeqCst);
            futex::wake(&NEWS, helpers as i32);
        }
        job();
        JOB.store(core::ptr::null_mut(), SeqCst);
        while let busy @ 1.. = HELPERS.load(SeqCst) {
            futex::wait(&HELPERS, busy);
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let mut address = NEWEST.swap(CLOSED, SeqCst);
        while address > NOBODY {
            // SAFETY: the thread stays where it is until the store, which is the last use.
            unsafe {
                let parked = address as *const Parked;
                address = (*parked).before.load(SeqCst);
                (*parked).may_go.store(true, SeqCst);
            }
        }
        NEWS.fetch_add(1, SeqCst);
        futex::wake(&NEWS, i32::MAX);
    }
}

/// The kernel has put the thread's registers on its stack.
pub(super) extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are the arguments of a running handler.
    unsafe {
        if !handler::forward_if_foreign(info, context) {
            park(&*context.cast());
            #[cfg(target_arch = "x86_64")]
            super::resume::interrupted_call(context.cast(), handler::note_in(&*info.cast()));
        }
    }
}

fn park(context: &libc::ucontext_t) {
    #[cfg(target_arch = "x86_64")]
    let pointer = context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let pointer = context.uc_mcontext.sp as usize;
    let stack = Stack { pointer, ..Stack::here() };
    let parked = Parked { id: thread::id() as u32, stack, before: AtomicUsize::new(0), may_go: false.into() };
    let joined = NEWEST.fetch_update(SeqCst, SeqCst, |newest| {
        parked.before.store(newest, SeqCst);
        (newest != CLOSED).then_some(&raw const parked as usize)
    });
    if joined.is_err() {
        return;
    }
    if ARRIVALS.fetch_add(1, SeqCst).wrapping_add(1) == AWAITED.load(SeqCst) {
        futex::wake_one(&ARRIVALS);
    }
    let room = stack.registers.wrapping_sub(context.uc_stack.ss_sp as usize);
    let can_help = room >= ROOM_TO_HELP.min(context.uc_stack.ss_size);
    loop {
        let news = NEWS.load(SeqCst);
        if parked.may_go.load(SeqCst) {
            return;
        }
        if can_help && !JOB.load(SeqCst).is_null() {
            help();
        }
        futex::wait(&NEWS, news);
    }
}

fn help() {
    HELPERS.fetch_add(1, SeqCst);
    // SAFETY: `share` withdraws the job before it waits for the count to be zero, and only then returns.
    if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
        job();
    }
    if HELPERS.fetch_sub(1, SeqCst) == 1 {
        futex::wake_one(&HELPERS);
    }
}

/// A thread of the parent's may have been between the two counts of [`help`].
pub(super) fn forget_helpers() {
    HELPERS.store(0, SeqCst);
}
