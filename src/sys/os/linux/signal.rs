//! Signal handlers that stand in front of the program's own.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};

use super::call::call;
use super::tagging;

pub(super) type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What happens when a signal arrives.
#[derive(Clone, Copy)]
pub(super) struct Action(libc::sigaction);

impl Action {
    // SAFETY: all zero bytes are `SIG_DFL`, with no flags and an empty mask.
    pub(super) const DEFAULT: Self = Self(unsafe { zeroed() });

    pub(super) fn current(signal: c_int) -> Option<Self> {
        Self::exchange(signal, None)
    }

    /// Returns the action that this one replaces.
    pub(super) fn install(&self, signal: c_int) -> Option<Self> {
        Self::exchange(signal, Some(&self.0))
    }

    #[inline(never)]
    fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> Option<Self> {
        let (new, mut old) = (new.map_or(core::ptr::null(), core::ptr::from_ref), Self::DEFAULT);
        // SAFETY: `new` is null or an action, and `errno` is this thread's.
        unsafe {
            let errno = *libc::__errno_location();
            let result = libc::sigaction(signal, new, &mut old.0);
            *libc::__errno_location() = errno;
            (result == 0).then_some(old)
        }
    }

    /// Runs `handler` on the stack and with the mask that this action's own handler expects.
    pub(super) fn with(mut self, handler: Handler) -> Self {
        if !self.has_handler() {
            self.0.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
        }
        self.0.sa_flags = self.0.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
        if tagging::is_on() {
            self.0.sa_flags |= tagging::SA_EXPOSE_TAGBITS;
        }
        self.0.sa_sigaction = handler as usize;
        self
    }

    pub(super) fn runs(&self, handler: Handler) -> bool {
        self.0.sa_sigaction == handler as usize
    }

    pub(super) fn takes_info(&self) -> bool {
        self.0.sa_flags & libc::SA_SIGINFO != 0
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.0.sa_sigaction, self.0.sa_flags) == (other.0.sa_sigaction, other.0.sa_flags)
    }

    pub(super) fn ignores(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_IGN
    }

    pub(super) fn has_same_handler(&self, other: &Self) -> bool {
        self.0.sa_sigaction == other.0.sa_sigaction
    }

    pub(super) fn has_handler(&self) -> bool {
        self.0.sa_sigaction != libc::SIG_DFL && !self.ignores()
    }

    /// Calls the action's handler as the kernel would, and returns whether it has one.
    ///
    /// # Safety
    /// The arguments are those of a running handler.
    pub(super) unsafe fn forward(
        &self,
        signal: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) -> bool {
        if self.has_handler() {
            if self.0.sa_flags & libc::SA_RESETHAND != 0 {
                Self::DEFAULT.install(signal);
            }
            // SAFETY: the program installed this function. One of a single argument ignores the others.
            unsafe { transmute::<usize, Handler>(self.0.sa_sigaction)(signal, info, context) };
        }
        self.has_handler()
    }
}

/// An action that was replaced, kept where its replacement can find it.
pub(super) struct Displaced(UnsafeCell<Action>);

// SAFETY: see `set`.
unsafe impl Sync for Displaced {}

impl Displaced {
    pub(super) const fn new() -> Self {
        Self(UnsafeCell::new(Action::DEFAULT))
    }

    #[inline(never)]
    pub(super) fn get(&self) -> Action {
        // SAFETY: see `set`.
        unsafe { self.0.get().read_volatile() }
    }

    /// # Safety
    /// One thread at a time sets the action, before it installs the handler that gets it.
    pub(super) unsafe fn set(&self, action: Action) {
        // SAFETY: passed on to the caller.
        unsafe { self.0.get().write_volatile(action) }
    }
}

pub(super) fn send_to_self(signal: c_int) {
    // SAFETY: the call touches no memory.
    unsafe { libc::raise(signal) };
}

/// All signals but those that an instruction raises: they cannot wait, and would end the process.
pub(super) const ASYNCHRONOUS: u64 = {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    !((1 << SIGSEGV | 1 << SIGBUS | 1 << SIGILL | 1 << SIGFPE | 1 << SIGTRAP | 1 << SIGSYS) >> 1)
};

/// Keeps signals from this thread until it is dropped.
pub(crate) struct Blocked {
    /// The mask as it was, unless the call was refused.
    pub(super) before: Option<u64>,
}

impl Blocked {
    pub(super) fn these(mask: u64) -> Self {
        Self { before: change_mask(libc::SIG_BLOCK, mask) }
    }

    pub(crate) fn asynchronous() -> Self {
        Self::these(ASYNCHRONOUS)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        if let Some(before) = self.before {
            change_mask(libc::SIG_SETMASK, before);
        }
    }
}

/// Returns the mask as it was, unless the call is refused.
fn change_mask(how: c_int, mask: u64) -> Option<u64> {
    let mut old = 0u64;
    let arguments = [how as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both sets have the kernel's size.
    unsafe { call(libc::SYS_rt_sigprocmask, arguments) }.ok().map(|_| old)
}
