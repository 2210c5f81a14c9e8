//! Finds the memory in which the program may keep pointers, and hands it to the readers.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::reader::{PageCopy, Target, split};
use super::{Gap, Outcome};
use crate::space::{GRANULE, Owner, Space};
use crate::sys::os::procfs::Buffer;
use crate::sys::os::procfs::mappings::{self, Mapping};
use crate::sys::os::procfs::residence::{Answers, Residence};
use crate::sys::os::world::{Stillness, Stopped};
use crate::sys::pages::{Pages, align_down};

/// Threads take work in runs of at most this size. It is worth waking one for so many bytes.
const LONGEST_RUN: usize = 256 << 10;
const BYTES_PER_HELPER: usize = 2 << 20;
const MOST_RUNS: usize = 2048;

/// What could be read in the time that it takes to stop a thread, or to ask about a mapping or a page.
const OVERHEAD_PER_THREAD: usize = 512 << 10;
const OVERHEAD_PER_MAPPING: usize = 16 << 10;
const OVERHEAD_PER_ENTRY: usize = 16;

/// Without a page map: the untouched bytes that a search may read, for a fault on each page.
const MOST_UNTOUCHED: usize = 1 << 30;
/// Beyond that it reads only this much at each end of a mapping.
const ENDS: usize = 8 << 20;
/// And of a thread's stack, it reads this much below the part in use.
const BELOW_STACK_POINTER: usize = 64 << 10;

/// Without a list of mappings: the most that is read above a stack pointer.
const DEEPEST_STACK: usize = 8 << 20;

#[derive(Clone, Copy)]
struct Run {
    start: usize,
    len: u32,
    /// No page of it faults.
    is_sure: bool,
}

/// All zero bytes are valid.
pub(super) struct Scratch {
    text: Buffer,
    answers: Answers,
    queue: Queue,
}

struct Queue {
    copy: PageCopy,
    len: usize,
    bytes: usize,
    runs: [Run; MOST_RUNS],
}

/// The program's writable mappings, when they were last listed. All zero bytes are none.
pub(super) struct Remembered {
    len: usize,
    pages: [Pages; 4096],
}

impl Remembered {
    fn note(&mut self, space: &Space, mapping: &Mapping) {
        let is_foreign = |address| space.map.entry(address).owner() == Owner::Nobody;
        if let Some(place) = self.pages.get_mut(self.len)
            && mapping.is_writable()
            && (is_foreign(mapping.pages.start) || is_foreign(mapping.pages.end - 1))
        {
            *place = mapping.pages;
            self.len += 1;
        }
    }

    pub(super) fn refresh(&mut self, space: &Space, scratch: &mut Scratch) {
        self.len = 0;
        mappings::list(false, &mut scratch.text, &mut |mapping| self.note(space, mapping));
    }
}

/// One search, while the other threads are stopped.
pub(super) struct Pass<'a> {
    target: Target<'a>,
    stopped: &'a Stopped<'a>,
    queue: &'a mut Queue,
    outcome: Outcome,
    untouched_left: usize,
}

impl<'a> Pass<'a> {
    pub(super) fn run(
        target: Target<'a>,
        stopped: &'a Stopped<'a>,
        gap: Option<Gap>,
        Scratch { text, answers, queue }: &'a mut Scratch,
        remembered: &mut Remembered,
    ) -> Outcome {
        let overhead = stopped.stacks().skip(1).count() * OVERHEAD_PER_THREAD;
        let outcome = Outcome { gap, overhead, ..Outcome::default() };
        let mut pass = Self { target, stopped, queue, outcome, untouched_left: MOST_UNTOUCHED };
        let (mut residence, mut is_first) = (Residence::open(target.space.config.page, text, answers), true);
        let listed = mappings::list(residence.needs_use, text, &mut |mapping| {
            if core::mem::take(&mut is_first) {
                remembered.len = 0;
            }
            remembered.note(target.space, mapping);
            pass.search_mapping(mapping, &mut residence, answers);
        });
        pass.outcome.overhead += residence.entries_read * OVERHEAD_PER_ENTRY;
        if listed.is_none() {
            pass.note(Gap::NoProc);
            if target.quarry.settles_for_inexact() {
                pass.search_unlisted(remembered);
            }
        }
        target.quarry.shared_pages(&mut |pages| pass.add(pages, true));
        pass.flush();
        pass.queue.copy.fill(0);
        pass.outcome
    }

    fn note(&mut self, gap: Gap) {
        self.outcome.gap = self.outcome.gap.or(Some(gap));
    }

    fn search_mapping(&mut self, mapping: &Mapping, residence: &mut Residence, answers: &mut Answers) {
        self.outcome.overhead += OVERHEAD_PER_MAPPING;
        // Half of a heap's mappings are guards and freed blocks, and each question to the kernel is a call.
        let is_void =
            |piece: Range<usize>| self.target.quarry.is_void(Pages { start: piece.start, end: piece.end });
        if split(mapping.pages.start..mapping.pages.end, GRANULE).all(is_void) {
            return;
        }
        let is_precise = residence.is_precise();
        let in_use = (!is_precise).then(|| self.without_unused_stack(mapping));
        let pages =
            in_use.filter(|pages| residence.can_only_guess(mapping, pages.len())).unwrap_or(mapping.pages);
        let (mut written_left, mut is_opened) = (mapping.resident + mapping.swapped, false);
        let is_whole = residence.runs(mapping, pages, answers, &mut |run, is_sure| {
            let parts =
                if is_precise { [run, Pages::default()] } else { self.afford(run, &mut written_left) };
            for part in parts {
                if !mapping.is_readable() && !is_opened && self.has_anything_to_read(part) {
                    // SAFETY: no other thread has run since the mapping was listed.
                    is_opened = self.stopped.stillness == Stillness::Complete
                        && unsafe { mapping.set_readable(true) };
                    if !is_opened {
                        self.note(Gap::UnreadMemory);
                    }
                }
                if mapping.is_readable() || is_opened {
                    self.add(part, is_sure);
                }
            }
        });
        if is_whole.is_none() {
            self.note(Gap::UnreadMemory);
        }
        if is_opened {
            self.flush();
            // SAFETY: as above.
            if !unsafe { mapping.set_readable(false) } {
                self.target.space.guards.count_skipped();
            }
        }
    }

    fn has_anything_to_read(&self, pages: Pages) -> bool {
        let mut is_any = false;
        self.target.parts(pages, &mut |_| is_any = true);
        is_any
    }

    /// Leaves out the deep part of a mapping that is one thread's stack, from its guard to its own storage.
    fn without_unused_stack(&self, mapping: &Mapping) -> Pages {
        let Pages { start, end } = mapping.pages;
        let mut within = self.stopped.stacks().filter(|stack| (start..end).contains(&stack.pointer));
        match (within.next(), within.next()) {
            (Some(stack), None)
                if mapping.follows_guard
                    && self.target.space.map.entry(stack.pointer).owner() == Owner::Nobody
                    && (stack.pointer..end).contains(&stack.thread_pointer) =>
            {
                let deepest = stack.pointer.saturating_sub(BELOW_STACK_POINTER);
                Pages { start: align_down(deepest, self.target.space.config.page).max(start), end }
            }
            _ => mapping.pages,
        }
    }

    /// The parts of a run that can be read, when it may be mostly untouched.
    fn afford(&mut self, run: Pages, written_left: &mut usize) -> [Pages; 2] {
        let untouched = run.len().saturating_sub(*written_left);
        *written_left = written_left.saturating_sub(run.len());
        if untouched > self.untouched_left && run.len() > 2 * ENDS {
            self.note(Gap::UnreadMemory);
            return [Pages::at(run.start, ENDS), Pages::at(run.end - ENDS, ENDS)];
        }
        self.untouched_left = self.untouched_left.saturating_sub(untouched);
        [run, Pages::default()]
    }

    /// Searches what is known without `/proc`: the blocks, the stacks, and the mappings that there were.
    fn search_unlisted(&mut self, remembered: &Remembered) {
        let (target, page) = (self.target, self.target.space.config.page);
        target.quarry.private_pages(&mut |pages| self.add(pages, false));
        for &pages in remembered.pages.iter().take(remembered.len) {
            for part in self.afford(pages, &mut 0) {
                self.add(part, false);
            }
        }
        for stack in self.stopped.stacks() {
            for start in [stack.registers, stack.pointer].map(|pointer| align_down(pointer, page)) {
                self.outcome.bytes_read += target.with_reader(&mut |reader| {
                    split(start..start + DEEPEST_STACK, page)
                        .all(|page| reader.read_copies(page, &mut self.queue.copy));
                });
            }
        }
    }

    fn add(&mut self, pages: Pages, is_sure: bool) {
        for piece in split(pages.start..pages.end, LONGEST_RUN) {
            self.queue.runs[self.queue.len % MOST_RUNS] =
                Run { start: piece.start, len: piece.len() as u32, is_sure };
            self.queue.len += 1;
            self.queue.bytes += piece.len();
            if self.queue.len == MOST_RUNS {
                self.flush();
            }
        }
    }

    fn flush(&mut self) {
        let (target, Queue { copy, len, bytes, runs }) = (self.target, &mut *self.queue);
        let (runs, bytes) = (runs.get(..core::mem::take(len)).unwrap_or_default(), core::mem::take(bytes));
        let pages_of = |run: &Run| Pages::at(run.start, run.len as usize);
        if self.stopped.stillness != Stillness::Complete {
            self.outcome.bytes_read += target.with_reader(&mut |reader| {
                for run in runs {
                    target.parts(pages_of(run), &mut |words| _ = reader.read_copies(words, copy));
                }
            });
            return;
        }
        let (next, bytes_read) = (AtomicUsize::new(0), AtomicUsize::new(0));
        self.stopped.share(bytes / BYTES_PER_HELPER, &|| {
            let own = target.with_reader(&mut |reader| {
                while let Some(run) = runs.get(next.fetch_add(1, Relaxed)) {
                    // SAFETY: no thread runs that could take access away, and a sure run has it.
                    target.parts(pages_of(run), &mut |words| unsafe {
                        if run.is_sure { reader.read(words) } else { reader.read_where_possible(words) }
                    });
                }
            });
            bytes_read.fetch_add(own, Relaxed);
        });
        self.outcome.bytes_read += bytes_read.into_inner();
    }
}
