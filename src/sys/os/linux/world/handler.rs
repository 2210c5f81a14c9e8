//! The signal that stops a thread, and its handler, which is in place only during a stop.
//!
//! It is signal 33, which libc keeps for itself: no program can block it, await it or handle it through libc.
//! glibc sends it for `setuid` and musl for `pthread_cancel`. Each gets its own, and ignores a late one of ours.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::call_note::CallNote;
use crate::sys::os::linux::call::{Errno, call};
use crate::sys::os::linux::signal::{ASYNCHRONOUS, Handler};
use crate::sys::os::linux::{process, thread};

pub(super) const SIGNAL: c_int = 33;

/// The kernel takes these two out of every mask.
const UNBLOCKABLE: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// The address of libc's handler, or `SIG_DFL` or `SIG_IGN`.
static DISPLACED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// The kernel's `sigaction`. libc's function refuses this signal.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct RawAction {
    handler: usize,
    flags: usize,
    restorer: usize,
    mask: u64,
}

impl RawAction {
    fn running(handler: Handler) -> Self {
        // Go's stacks have no room for a signal's frame.
        let flags = (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as usize;
        let action = Self { handler: handler as usize, flags, restorer: 0, mask: ASYNCHRONOUS };
        #[cfg(target_arch = "x86_64")]
        let action =
            Self { flags: flags | 0x0400_0000, restorer: restorer as *const () as usize + 1, ..action };
        action
    }

    /// Whether some copy of Ravelin in this process is stopping threads. No other handler has this mask.
    fn is_stopping(&self) -> bool {
        self.mask | UNBLOCKABLE == ASYNCHRONOUS
    }

    fn exchange(new: Option<&Self>) -> Option<Self> {
        let mut old = Self::default();
        let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
        // SAFETY: both have the kernel's layout. The new action is this module's own, or one that was in place.
        unsafe { call(libc::SYS_rt_sigaction, [SIGNAL as usize, new, &raw mut old as usize, 8]) }.ok()?;
        Some(old)
    }
}

/// `SA_RESTORER`, from its second byte. Unwinders know a signal's frame by these very instructions.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn restorer() {
    core::arch::naked_asm!("nop", "mov rax, 15", "syscall");
}

/// The handler is in place while this lives. One thread in the process can have it.
pub(super) struct Installed {
    own: RawAction,
    displaced: RawAction,
}

impl Installed {
    pub(super) fn new(handler: Handler) -> Option<Self> {
        if IS_TAKEN.swap(true, Acquire) {
            return None;
        }
        let installed = Self::install(RawAction::running(handler));
        if installed.is_none() {
            IS_TAKEN.store(false, Release);
        }
        installed
    }

    fn install(own: RawAction) -> Option<Self> {
        let found = RawAction::exchange(None).filter(|found| !found.is_stopping())?;
        DISPLACED.store(found.handler, Release);
        let displaced = RawAction::exchange(Some(&own))?;
        if displaced.handler != found.handler {
            RawAction::exchange(Some(&displaced));
            return None;
        }
        Some(Self { own, displaced })
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        // By default a late signal would end the process. Ignoring it discards those that are pending.
        let is_fatal = self.displaced.handler == libc::SIG_DFL;
        let ignored = RawAction { handler: libc::SIG_IGN, ..RawAction::default() };
        let found = RawAction::exchange(Some(if is_fatal { &ignored } else { &self.displaced }));
        // libc may have installed its handler meanwhile.
        let newer = found.filter(|found| found.handler != self.own.handler && !found.is_stopping());
        if let Some(action) = newer.or(is_fatal.then_some(self.displaced)) {
            RawAction::exchange(Some(&action));
        }
        IS_TAKEN.store(false, Release);
    }
}

/// Sends the signal to a thread, or else to any that does not block it. Returns false if the thread is gone.
pub(super) fn send(thread: Option<u32>, note: CallNote) -> bool {
    let mut info = [0; size_of::<libc::siginfo_t>() / size_of::<usize>()];
    // `execve` discards pending signals of timers. Any other would end the new program.
    let code = libc::SI_TIMER as u32 as usize;
    info[..4].copy_from_slice(&[SIGNAL as usize | (note.number as usize) << 32, code, note.digest, mark()]);
    let (process, signal, info) = (process::id(), SIGNAL as usize, info.as_ptr() as usize);
    // SAFETY: the buffer is as long as a `siginfo_t`.
    let outcome = unsafe {
        match thread {
            Some(thread) => call(libc::SYS_rt_tgsigqueueinfo, [process, thread as usize, signal, info]),
            None => call(libc::SYS_rt_sigqueueinfo, [process, signal, info]),
        }
    };
    outcome != Err(Errno(libc::ESRCH))
}

/// Takes the signals that no thread has taken. This thread blocks them.
pub(super) fn take_back() {
    let (set, no_time) = (1u64 << (SIGNAL - 1), [0u64; 2]);
    let mut info = [0usize; size_of::<libc::siginfo_t>() / size_of::<usize>()];
    let arguments = [&raw const set as usize, info.as_mut_ptr() as usize, no_time.as_ptr() as usize, 8];
    // SAFETY: the set, the buffer and the time have the kernel's layouts.
    while unsafe { call(libc::SYS_rt_sigtimedwait, arguments) }.is_ok() {
        if !is_ours(&info) {
            // SAFETY: libc's signal goes back to this thread, as it came.
            let _ = unsafe {
                call(
                    libc::SYS_rt_tgsigqueueinfo,
                    [process::id(), thread::id(), SIGNAL as usize, arguments[1]],
                )
            };
            return;
        }
    }
}

/// What [`send`] has put in the fields for an error and for a timer.
#[cfg(target_arch = "x86_64")]
pub(super) fn note_in(info: &[usize; 16]) -> CallNote {
    CallNote { number: (info[0] >> 32) as u32, digest: info[2] }
}

fn is_ours(info: &[usize; 16]) -> bool {
    info[1] as c_int == libc::SI_TIMER && info[3] == mark()
}

fn mark() -> usize {
    IS_TAKEN.as_ptr() as usize
}

/// Hands a signal that [`send`] did not send to libc's handler. Returns whether it was such a one.
///
/// # Safety
/// The arguments are those of a running handler.
pub(super) unsafe fn forward_if_foreign(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    // SAFETY: passed on to the caller.
    if is_ours(unsafe { &*info.cast() }) {
        return false;
    }
    let handler = DISPLACED.load(Relaxed);
    if handler != libc::SIG_DFL && handler != libc::SIG_IGN {
        // SAFETY: this function was installed as a handler.
        unsafe { core::mem::transmute::<usize, Handler>(handler)(SIGNAL, info, context) };
    }
    true
}
