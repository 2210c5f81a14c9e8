//! Gets every thread to the gate, while threads start and exit.
//!
//! Those of the last stop are signalled first. So `/proc` is usually opened only once nothing else runs, and
//! takes no descriptor that the program was about to use. A `CallNote` is the exception.

use core::time::Duration;

use super::Stillness;
use super::call_note::CallNote;
use super::handler::{self, SIGNAL};
use super::parking::Gate;
use crate::sys::os::linux::procfs::Buffer;
use crate::sys::os::linux::procfs::threads::Tasks;
use crate::sys::os::linux::{link, procfs, thread};

/// With a mapping for each stack and its guard, the kernel's default limit allows no more.
const MOST_THREADS: usize = 1 << 15;

/// Each wait in which no thread arrives is twice the last. All of them take 3.3 s.
const FIRST_WAIT: Duration = Duration::from_micros(200);
const MOST_WAITS: u32 = 14;
/// After 3 ms: for a thread that sleeps with the signal blocked, or that did not stop last time either.
const SHORT_WAITS: u32 = 4;
/// After 100 ms: for one that runs with the signal blocked, as every thread does when it starts.
const WAITS_WHILE_BLOCKED: u32 = 9;

/// A list is too short only if a thread has finished exiting meanwhile, and no new one can start.
const MOST_RECOUNTS: u32 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum State {
    Awaited,
    /// It did not stop last time.
    Doubted,
    Parked,
    /// See `Condition::is_absent`.
    Absent,
}

#[derive(Clone, Copy)]
struct Thread {
    id: u32,
    state: State,
    is_listed: bool,
    was_signalled: bool,
    call: CallNote,
}

impl Thread {
    /// Returns false if it is gone.
    fn signal(&mut self) -> bool {
        // One that runs may be on its way back into the call that it was last seen in.
        self.call = CallNote::of(self.id).unwrap_or(self.call);
        handler::send(Some(self.id), self.call)
    }

    fn is_missing(&self) -> bool {
        matches!(self.state, State::Awaited | State::Doubted)
    }
}

/// The threads, by rising number. All zero bytes are an empty roll.
pub(super) struct Roll {
    /// Zero, or the thread that waits for this one, which stands in for it.
    pub(super) host: u32,
    len: usize,
    threads: [Thread; MOST_THREADS],
}

impl Roll {
    fn threads(&mut self) -> &mut [Thread] {
        self.threads.get_mut(..self.len).unwrap_or_default()
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut Thread) -> bool) {
        let (threads, mut kept) = (self.threads(), 0);
        for index in 0..threads.len() {
            if keep(&mut threads[index]) {
                threads.swap(kept.min(index), index);
                kept += 1;
            }
        }
        self.len = kept;
    }

    /// Also says whether the thread is new. Gives nothing if the roll is full.
    fn find_or_add(&mut self, id: u32) -> Option<(&mut Thread, bool)> {
        let place = self.threads().binary_search_by_key(&id, |thread| thread.id);
        if let Err(index) = place {
            let mut moving = Thread {
                id,
                state: State::Awaited,
                is_listed: false,
                was_signalled: true,
                call: CallNote::default(),
            };
            for thread in self.threads.get_mut(index..self.len + 1)? {
                core::mem::swap(thread, &mut moving);
            }
            self.len += 1;
        }
        Some((self.threads.get_mut(place.unwrap_or_else(|index| index))?, place.is_err()))
    }

    /// Whether this is the only thread, so that no signal is needed.
    pub(super) fn is_alone(&mut self, buffer: &mut Buffer) -> bool {
        let own = thread::id() as u32;
        self.threads().iter().all(|thread| thread.id == own)
            && Tasks::open()
                .and_then(|tasks| tasks.count(buffer))
                .map_or(link::is_single_threaded(), |count| count == 1)
    }

    /// Stops the others. Gives nothing if they should go on for a moment, which `is_last` rules out.
    pub(super) fn call(&mut self, gate: &Gate, is_last: bool, buffer: &mut Buffer) -> Option<Stillness> {
        let (own, mut noted, mut waits, mut recounts) = ([thread::id() as u32, self.host], 0, 0, 0);
        self.retain(|thread| {
            // The signals of a thread that takes none would pile up, so it is looked at first.
            thread.was_signalled = thread.state == State::Parked;
            thread.state = if thread.state == State::Doubted { State::Doubted } else { State::Awaited };
            !own.contains(&thread.id) && (!thread.was_signalled || thread.signal())
        });
        for id in own.into_iter().filter(|&id| id != 0) {
            if let Some((thread, _)) = self.find_or_add(id) {
                thread.state = State::Parked;
            }
        }
        loop {
            let (arrivals, before) = (gate.arrivals(), noted);
            let missing = self.note_arrivals(gate, &mut noted);
            if missing > 0 {
                gate.await_arrivals(arrivals.wrapping_add(missing), FIRST_WAIT * (1 << waits));
            }
            // This comes before the list is read: a thread that stops later may just have started another.
            let missing = self.note_arrivals(gate, &mut noted);
            if missing > 0 && noted != before {
                continue;
            }
            // The count comes before the list: if that has as many threads and no new one, it has all.
            let count = Tasks::open().filter(|_| missing == 0).and_then(|tasks| tasks.count(buffer));
            let tasks = Tasks::open();
            let Some((tasks, has_new)) =
                tasks.and_then(|tasks| self.update(&tasks, buffer).map(|new| (tasks, new)))
            else {
                return Some(self.call_unlisted(gate));
            };
            if missing == 0 && !has_new {
                if count.is_some_and(|count| self.len >= count) {
                    return Some(Stillness::Complete);
                } else if recounts == MOST_RECOUNTS {
                    return Some(Stillness::Unconfirmed);
                }
                recounts += 1;
            }
            waits += u32::from(missing > 0);
            let (has_hope, may_be_held_up) =
                if missing > 0 { self.examine(&tasks, waits, is_last, buffer) } else { (true, false) };
            if procfs::lacks_descriptors() && count.is_none() {
                // Nothing can be learnt about the threads, so waiting would only hold up those that are parked.
                return Some(self.call_unlisted(gate));
            } else if may_be_held_up && !is_last {
                return None;
            } else if waits == MOST_WAITS || !has_hope && !has_new {
                for thread in self.threads().iter_mut().filter(|thread| thread.is_missing()) {
                    thread.state = State::Doubted;
                }
                return Some(Stillness::Partial);
            }
        }
    }

    /// Returns the number of threads that are missing. `noted` is the address of the last one that was seen.
    fn note_arrivals(&mut self, gate: &Gate, noted: &mut usize) -> u32 {
        let (address, mut newest) = (|parked| core::ptr::from_ref(parked) as usize, None);
        for parked in gate.parked().take_while(|&parked| address(parked) != *noted) {
            newest = newest.or(Some(address(parked)));
            if let Some((thread, _)) = self.find_or_add(parked.id) {
                thread.state = State::Parked;
            }
        }
        *noted = newest.unwrap_or(*noted);
        self.threads().iter().filter(|thread| thread.is_missing()).count() as u32
    }

    /// Forgets the threads that have gone, and signals the new ones. Returns whether there are any of those.
    fn update(&mut self, tasks: &Tasks, buffer: &mut Buffer) -> Option<bool> {
        let (own, mut has_new, mut has_own, mut fits) = (thread::id() as u32, false, false, true);
        tasks.list(buffer, &mut |id| {
            if id == own {
                has_own = true;
            } else if let Some((thread, is_new)) = self.find_or_add(id) {
                thread.is_listed = !is_new || thread.signal();
                has_new |= is_new;
            } else {
                fits = false;
            }
        })?;
        // A list that was read while threads exited may lack others. They count as new in the next.
        self.retain(|thread| core::mem::take(&mut thread.is_listed) || thread.state == State::Parked);
        // The `/proc` of another namespace has other numbers.
        (has_own && fits).then_some(has_new)
    }

    /// Looks at the missing threads. Returns whether it is worth going on, and whether one may be waiting for a
    /// parked thread.
    fn examine(&mut self, tasks: &Tasks, waits: u32, is_last: bool, buffer: &mut Buffer) -> (bool, bool) {
        let (mut is_any_missing, mut has_hope, mut may_be_held_up) = (false, false, false);
        for thread in self.threads().iter_mut().filter(|thread| thread.is_missing()) {
            let condition = tasks.condition(thread.id, SIGNAL, buffer);
            if condition.is_absent {
                thread.state = State::Absent;
                continue;
            }
            // A `signalfd` may have swallowed it, or the limit on pending signals refused it.
            let is_lost = waits > SHORT_WAITS + 1 && !condition.blocks_signal;
            if !condition.has_signal_pending
                && (!core::mem::replace(&mut thread.was_signalled, true) || is_lost)
            {
                thread.signal();
            }
            let patience = match (thread.state, condition.blocks_signal, condition.is_asleep) {
                (State::Doubted, true, _) if condition.has_signal_pending => 0,
                (State::Doubted, ..) | (_, true, true) => SHORT_WAITS,
                (_, true, false) if !is_last => WAITS_WHILE_BLOCKED,
                _ => MOST_WAITS,
            };
            is_any_missing = true;
            has_hope |= waits < patience;
            may_be_held_up |= waits >= patience && thread.state == State::Awaited && condition.blocks_signal;
        }
        (has_hope || !is_any_missing, may_be_held_up)
    }

    /// Without a list: a signal to the process goes to a thread that is not parked, and stays pending if there
    /// is none.
    fn call_unlisted(&mut self, gate: &Gate) -> Stillness {
        const PATIENCE: Duration = Duration::from_millis(2);
        const WAITS_FOR_KNOWN: u32 = 50;
        let (mut noted, mut waits) = (0, 0);
        loop {
            let arrivals = gate.arrivals();
            handler::send(None, CallNote::default());
            gate.await_arrivals(arrivals.wrapping_add(1), PATIENCE);
            handler::take_back();
            waits += u32::from(gate.arrivals() == arrivals);
            if gate.arrivals() == arrivals
                && (self.note_arrivals(gate, &mut noted) == 0 || waits >= WAITS_FOR_KNOWN)
            {
                self.retain(|thread| thread.state == State::Parked);
                return Stillness::Unconfirmed;
            }
        }
    }
}
