//! Signals, and the state of a child. All signals are blocked and taken one by one: there is no handler.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitStatus};
use std::{mem, ptr};

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH,
};

#[derive(Clone, Copy)]
pub struct Signal(i32);

impl Signal {
    pub fn is_job_stop(self) -> bool {
        [SIGTSTP, SIGTTIN, SIGTTOU].contains(&self.0)
    }

    /// Whether it asks this command to end.
    pub fn is_interruption(self) -> bool {
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&self.0)
    }

    /// A negative `target` is a process group. The child is not reaped yet, so its number is no other's.
    fn send_to(self, target: i32) {
        // SAFETY: touches no memory.
        unsafe { libc::kill(target, self.0) };
    }

    pub fn take_default_action(self) {
        set_action(self.0, libc::SIG_DFL);
        // SAFETY: touches no memory.
        unsafe { libc::raise(self.0) };
        let before = set_mask(libc::SIG_UNBLOCK, Some(&set_of(&[self.0])));
        set_mask(libc::SIG_SETMASK, Some(&before));
    }
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeroes are the empty set.
    let mut set = unsafe { mem::zeroed() };
    for &signal in signals {
        // SAFETY: the set is valid.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

fn all() -> libc::sigset_t {
    let mut set = set_of(&[]);
    // SAFETY: the set is valid.
    unsafe { libc::sigfillset(&mut set) };
    set
}

/// Returns the mask as it was.
fn set_mask(how: i32, set: Option<&libc::sigset_t>) -> libc::sigset_t {
    let mut before = set_of(&[]);
    // SAFETY: each pointer is null or a valid set.
    unsafe { libc::pthread_sigmask(how, set.map_or(ptr::null(), ptr::from_ref), &mut before) };
    before
}

/// `action` is to ignore or the default. Returns the action as it was.
fn set_action(signal: i32, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: installs no handler.
    unsafe { libc::signal(signal, action) }
}

/// What this process was started with, and what it or `Command` changes.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: libc::sigset_t,
    actions: [(i32, libc::sighandler_t); 2],
}

impl Inherited {
    /// Also makes children waitable, which they are not while `SIGCHLD` is ignored.
    pub fn take() -> Self {
        let actions = [(SIGCHLD, libc::SIG_DFL), (SIGPIPE, libc::SIG_IGN)];
        let actions = actions.map(|(signal, ours)| (signal, set_action(signal, ours)));
        Self { mask: set_mask(libc::SIG_BLOCK, None), actions }
    }

    pub fn restore_in(self, command: &mut Command) {
        let restore = move || {
            for (signal, action) in self.actions {
                set_action(signal, action);
            }
            set_mask(libc::SIG_SETMASK, Some(&self.mask));
            Ok(())
        };
        // SAFETY: both calls are async-signal-safe.
        unsafe { command.pre_exec(restore) };
    }
}

pub fn block_all() {
    set_mask(libc::SIG_BLOCK, Some(&all()));
}

/// Lets the user end a slow search for names.
pub fn unblock_interrupts() {
    // A terminal may have sent these to the program and to this process at once: forget those.
    let set = set_of(&[SIGINT, SIGTERM]);
    // SAFETY: the set is valid, and the time is zero.
    while unsafe { libc::sigtimedwait(&set, ptr::null_mut(), &mem::zeroed()) } > 0 {}
    set_mask(libc::SIG_UNBLOCK, Some(&set));
}

/// `SIGKILL` cannot be passed on, so the kernel is asked to do it.
pub fn die_with_parent(command: &mut Command) {
    let parent = process::id();
    let arrange = move || {
        // SAFETY: touches no memory.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
        if std::os::unix::process::parent_id() != parent {
            Signal(libc::SIGKILL).send_to(process::id() as i32);
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(arrange) };
}

/// Waits for a signal, and passes it on unless the child has had it already, or sent it. `None` means that
/// some child has changed its state.
pub fn pass_on_next(child: u32) -> Option<Signal> {
    // SAFETY: the structure holds only integers and raw pointers.
    let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
    // SAFETY: both pointers are valid.
    while unsafe { libc::sigwaitinfo(&all(), &mut info) } < 0 {}
    let (signal, child) = (Signal(info.si_signo), child as i32);
    // SAFETY: a code of zero or less means that a process sent it, and is named.
    let sender = (info.si_code <= 0).then(|| unsafe { info.si_pid() });
    let is_from_terminal = sender.is_none()
        && (signal.is_job_stop() || [SIGINT, SIGQUIT, SIGWINCH, SIGHUP, SIGCONT].contains(&signal.0));
    // SAFETY: touches no memory.
    let (has_own_group, leads_session) =
        unsafe { (libc::getpgid(child) == child, libc::getsid(0) == libc::getpid()) };
    match signal.0 {
        SIGCHLD => return None,
        _ if sender == Some(child) => {}
        // A shell would have made that group the job, as `timeout` expects.
        _ if has_own_group && (is_from_terminal || signal.0 == SIGCONT) => signal.send_to(-child),
        // A terminal signals the whole process group, but tells only the session's leader of a hang-up.
        SIGHUP | SIGCONT if leads_session => signal.send_to(child),
        _ if is_from_terminal => {}
        _ => signal.send_to(child),
    }
    Some(signal)
}

pub enum Change {
    Ended(ExitStatus),
    Stopped(Signal),
    Continued,
}

pub fn poll(child: u32) -> Option<Change> {
    let (mut raw, flags) = (0, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED);
    // SAFETY: `raw` is a valid place for the result.
    let status =
        (unsafe { libc::waitpid(child as i32, &mut raw, flags) } > 0).then(|| ExitStatus::from_raw(raw))?;
    Some(match status.stopped_signal() {
        Some(signal) => Change::Stopped(Signal(signal)),
        None if status.continued() => Change::Continued,
        None => Change::Ended(status),
    })
}

/// Dies of the child's signal, or else returns the status to exit with.
pub fn end_like(status: ExitStatus) -> i32 {
    status.signal().map_or(status.code().unwrap_or_default(), |signal| end_by(Signal(signal)))
}

pub fn end_by(signal: Signal) -> i32 {
    // A second core dump could overwrite the program's.
    dump_no_core();
    signal.take_default_action();
    // The first process of a container cannot kill itself.
    128 + signal.0
}

pub fn dump_no_core() {
    // SAFETY: touches no memory.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
}

pub fn is_fault(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGSEGV | libc::SIGBUS))
}

/// A shell that ran the program exits with 128 plus the signal.
pub fn is_or_tells_of_fault(status: ExitStatus) -> bool {
    is_fault(status) || status.code() == Some(128 + libc::SIGSEGV)
}

pub fn is_crash(status: ExitStatus) -> bool {
    is_or_tells_of_fault(status)
        || matches!(status.signal(), Some(libc::SIGABRT | libc::SIGILL | libc::SIGFPE | libc::SIGTRAP))
}

/// What a program did at its end.
pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with {code}"),
        None => format!("died of {}", status.to_string().replace("signal:", "signal")),
    }
}
