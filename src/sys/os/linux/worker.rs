//! One thread of the allocator's own.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::call::{Errno, call};
use super::{futex, link, module};

/// Zero, or the `pthread_t`.
static THREAD: AtomicUsize = AtomicUsize::new(0);
/// The process that has it. `_Fork` and `clone` make children without running any handler.
static PROCESS: AtomicUsize = AtomicUsize::new(0);
static MUST_END: AtomicU32 = AtomicU32::new(0);

/// Whether libc can start a thread yet. Before glibc 2.34 that takes the constructor of libpthread.
pub(crate) fn is_possible() -> bool {
    type Getter = Option<unsafe extern "C" fn(*mut libc::pthread_attr_t) -> core::ffi::c_int>;
    let is_recent_glibc = link::object_finder() != 0;
    if is_recent_glibc || cfg!(target_env = "musl") {
        return true;
    }
    let (mut defaults, mut stack_size) = (MaybeUninit::zeroed(), 0);
    // SAFETY: the address is zero or that function's, which fills in the attributes or leaves them zero.
    unsafe {
        let Some(get) = core::mem::transmute::<usize, Getter>(link::thread_defaults_getter()) else {
            return true;
        };
        get(defaults.as_mut_ptr());
        libc::pthread_attr_getstacksize(defaults.as_ptr(), &mut stack_size);
        libc::pthread_attr_destroy(defaults.as_mut_ptr());
    }
    stack_size != 0
}

/// Whether code at `pc` may be in the middle of what starting a thread needs: the loader's, and libpthread's.
pub(crate) fn is_in_the_way(pc: usize) -> bool {
    let Some(module) = module::containing_without_lock(pc) else { return false };
    [link::loaders_list(), link::thread_defaults_getter()].iter().any(|own| module.contains(*own))
}

/// Starts the thread, with every signal blocked, and returns whether that worked. This allocates.
///
/// There must be none yet. A forked child has none.
pub(crate) fn start(work: fn()) -> bool {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // SAFETY: the name is a C string, and `start` gave a `fn()`.
        unsafe {
            let _ = call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, c"ravelin".as_ptr() as usize]);
            core::mem::transmute::<*mut c_void, fn()>(work)();
        }
        core::ptr::null_mut()
    }
    debug_assert!(THREAD.load(Relaxed) == 0 || PROCESS.load(Relaxed) != super::process::id());
    MUST_END.store(0, Relaxed);
    PROCESS.store(super::process::id(), Relaxed);
    let (mut all, mut before, mut thread) =
        (MaybeUninit::zeroed(), MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: each value is written before it is read. libc's functions leave unblocked the signal by which
    // it makes every thread follow a `setuid`.
    unsafe {
        let errno = *libc::__errno_location();
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let runs =
            libc::pthread_create(thread.as_mut_ptr(), core::ptr::null(), run, work as *mut c_void) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), core::ptr::null_mut());
        *libc::__errno_location() = errno;
        THREAD.store(if runs { thread.assume_init() as usize } else { 0 }, Release);
        runs
    }
}

/// Sleeps in the thread, and returns whether it may go on.
pub(crate) fn rest(milliseconds: u64) -> bool {
    let time = [milliseconds / 1000, milliseconds % 1000 * 1_000_000];
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel only reads the word and the time.
    let _ = unsafe { call(libc::SYS_futex, [MUST_END.as_ptr() as usize, wait, 0, time.as_ptr() as usize]) };
    MUST_END.load(Acquire) == 0 && !is_last_thread()
}

/// After `pthread_exit` in `main`, a process ends with its last thread, so this one must not linger.
///
/// Nothing is opened, since that could take the number that the program expects for its next file.
fn is_last_thread() -> bool {
    /// The folder has two links of its own, one for the dead main thread, and one for this thread.
    const LINKS: usize = 4;
    let (here, mut byte, mut tasks) = (libc::AT_FDCWD as usize, 0u8, MaybeUninit::<libc::stat>::zeroed());
    let [exe, task] = [c"/proc/self/exe", c"/proc/self/task"].map(|path| path.as_ptr() as usize);
    // SAFETY: the paths are C strings, and the buffers are as long as the calls expect. `stat` holds integers.
    unsafe {
        call(libc::SYS_readlinkat, [here, exe, &raw mut byte as usize, 1]) == Err(Errno(libc::ENOENT))
            && call(libc::SYS_newfstatat, [here, task, tasks.as_mut_ptr() as usize]).is_ok()
            && tasks.assume_init_ref().st_nlink as usize == LINKS
    }
}

/// Milliseconds of processor time that the calling thread has used.
pub(crate) fn time_used_ms() -> u64 {
    let mut time = [0u64; 2];
    let clock = libc::CLOCK_THREAD_CPUTIME_ID as usize;
    // SAFETY: the array has the layout of a 64-bit `timespec`.
    let _ = unsafe { call(libc::SYS_clock_gettime, [clock, time.as_mut_ptr() as usize]) };
    time[0] * 1000 + time[1] / 1_000_000
}

/// Ends the thread, so that its code can be unloaded.
pub(crate) fn stop() {
    /// `exit` may come from a signal handler, and the thread may wait for a lock that the handler interrupted.
    const PATIENCE_S: i64 = 10;
    let thread = THREAD.swap(0, Acquire);
    if thread == 0 || PROCESS.load(Relaxed) != super::process::id() {
        return;
    }
    MUST_END.store(1, Release);
    futex::wake_one(&MUST_END);
    let deadline = libc::timespec { tv_sec: super::log::unix_time() as i64 + PATIENCE_S, tv_nsec: 0 };
    // SAFETY: only this call joins the thread. It fails if that is the calling one.
    unsafe { libc::pthread_timedjoin_np(thread as libc::pthread_t, core::ptr::null_mut(), &deadline) };
}
