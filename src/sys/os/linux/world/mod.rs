//! Stops every other thread for a moment, with its registers in memory. Gives up on one rather than hang.

mod call_note;
mod handler;
mod parking;
#[cfg(target_arch = "x86_64")]
mod resume;
mod roll;
mod stand_in;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use handler::Installed;
use parking::Gate;
pub(crate) use parking::Stack;
use roll::Roll;

use super::call::{Errno, call};
use super::procfs::Buffer;
use super::signal::Blocked;
use super::{futex, link, process, thread};
use crate::sys::arch::registers;

/// A thread may block the signal while it waits for a stopped one. All then go on, and are stopped anew.
const ATTEMPTS: u32 = 8;
const FIRST_RESPITE: Duration = Duration::from_micros(250);

/// The process whose threads share this memory. A child of `vfork` is another, and cannot stop them.
static PROCESS: AtomicUsize = AtomicUsize::new(0);

/// Call this at start-up, and after each `fork`.
pub(crate) fn note_process() {
    let before = PROCESS.swap(process::id(), Relaxed);
    if before != PROCESS.load(Relaxed) {
        parking::forget_helpers();
    }
    #[cfg(target_arch = "x86_64")]
    if before == 0 {
        resume::prepare();
    }
}

/// What a stop keeps for the next. All zero bytes are one that knows no thread.
pub(crate) struct World {
    roll: Roll,
    buffer: Buffer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stillness {
    /// No other thread runs.
    Complete,
    /// Some thread did not stop.
    Partial,
    /// There is no list of threads. All that take the signal have stopped.
    Unconfirmed,
}

/// The other threads, while they are stopped.
pub(crate) struct Stopped<'a> {
    pub(crate) stillness: Stillness,
    gate: Option<&'a Gate>,
    own: Stack,
}

impl Stopped<'_> {
    /// Those of the stopped threads, and this one's.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = Stack> {
        self.gate.into_iter().flat_map(Gate::parked).map(|parked| parked.stack).chain([self.own])
    }

    /// Runs `job` here, and in up to so many stopped threads as have a core. Returns when all are done.
    pub(crate) fn share(&self, helpers: usize, job: &(dyn Fn() + Sync)) {
        match self.gate {
            Some(gate) if helpers > 0 => gate.share(helpers.min(cores() - 1), job),
            _ => job(),
        }
    }
}

impl World {
    /// Runs `work` once, with as many threads stopped as can be. It must take no lock.
    ///
    /// Returns the microseconds for which threads were held up.
    pub(crate) fn while_stopped(&mut self, work: &mut dyn FnMut(&Stopped)) -> usize {
        let (mut attempt, mut held_up) = (0, 0);
        loop {
            attempt += 1;
            // A signal handler could move a pointer too.
            let (signals, began) = (Blocked::asynchronous(), now_us());
            let is_done = self.attempt(attempt == ATTEMPTS, work);
            held_up = held_up.max(now_us().saturating_sub(began));
            drop(signals);
            if is_done {
                return held_up;
            }
            futex::pause(FIRST_RESPITE * (1 << attempt));
        }
    }

    /// The same with a few descriptors to spare. Gives nothing if the system refuses.
    pub(crate) fn while_stopped_with_descriptors(&mut self, work: &mut dyn FnMut(&Stopped)) -> Option<usize> {
        let (_signals, mut held_up) = (Blocked::asynchronous(), 0);
        self.roll.host = thread::id() as u32;
        let has_run = stand_in::run(&mut || held_up = self.while_stopped(work));
        self.roll.host = 0;
        has_run.then_some(held_up)
    }

    fn attempt(&mut self, is_last: bool, work: &mut dyn FnMut(&Stopped)) -> bool {
        let shares_memory = PROCESS.load(Relaxed) != process::id() && !link::is_single_threaded();
        let mut run = |stillness, gate: Option<&Gate>| {
            let stillness = if shares_memory { Stillness::Partial } else { stillness };
            registers::with_copy_on_stack(&mut || work(&Stopped { stillness, gate, own: Stack::here() }));
            true
        };
        if self.roll.is_alone(&mut self.buffer) {
            return run(Stillness::Complete, None);
        }
        let Some(handler) = Installed::new(parking::on_signal) else {
            return is_last && run(Stillness::Partial, None);
        };
        let gate = Gate::open(handler);
        let stillness = self.roll.call(&gate, is_last, &mut self.buffer);
        stillness.is_some_and(|stillness| run(stillness, Some(&gate)))
    }
}

/// Copies memory that another thread may unmap meanwhile. Gives whether that worked, or nothing if the system
/// does not offer it.
pub(crate) fn copy_from(address: usize, into: &mut [usize]) -> Option<bool> {
    let len = size_of_val(into);
    let (local, remote) = ([into.as_mut_ptr() as usize, len], [address, len]);
    let arguments = [thread::id(), local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1, 0];
    // SAFETY: both arrays have the layout of an `iovec`, and the kernel writes only to the buffer.
    match unsafe { call(libc::SYS_process_vm_readv, arguments) } {
        Ok(copied) => Some(copied == len),
        Err(Errno(libc::EFAULT)) => Some(false),
        Err(_) => None,
    }
}

/// The cores that this thread may run on.
fn cores() -> usize {
    let mut set = [0u64; 16];
    // SAFETY: the buffer is as long as stated.
    match unsafe { call(libc::SYS_sched_getaffinity, [0, size_of_val(&set), set.as_mut_ptr() as usize]) } {
        Ok(_) => set.iter().map(|word| word.count_ones() as usize).sum::<usize>().max(1),
        Err(Errno(libc::EINVAL)) => size_of_val(&set) * 8,
        Err(_) => 1,
    }
}

fn now_us() -> usize {
    let mut time = [0usize; 2];
    // SAFETY: the array has the layout of a 64-bit `timespec`.
    let _ = unsafe {
        call(libc::SYS_clock_gettime, [libc::CLOCK_MONOTONIC as usize, time.as_mut_ptr() as usize])
    };
    time[0] * 1_000_000 + time[1] / 1000
}
