//! Which pages of a mapping the process has written, so that a search need not touch the others.

use super::mappings::Mapping;
use super::{Buffer, File, figure};
use crate::sys::os::linux::call::{Errno, call};
use crate::sys::pages::{Pages, align_down};

/// Room for the kernel's answers.
pub(crate) type Answers = [usize; 1536];

/// Takes a run of pages, and whether a read of them is sure not to fault while their mapping is readable.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Pages, bool);

/// The best way to ask that is open to this process.
pub(crate) struct Residence {
    /// A process that has changed its user may not open the page map, and gVisor has none.
    page_map: Option<File>,
    /// `PAGEMAP_SCAN` passes over untouched ranges at once. Linux has it from 6.7 on.
    can_scan: bool,
    /// Without a page map. Filters such as systemd's `@system-service` kill on `mincore`.
    can_use_mincore: bool,
    /// Without a page map: a readable mapping may hold guard markers.
    may_have_markers: bool,
    /// gVisor calls every page resident, and commits memory for each that is read.
    is_emulated: bool,
    /// Mappings must be listed with their use.
    pub(crate) needs_use: bool,
    /// The pages whose entries in the page map were read one by one.
    pub(crate) entries_read: usize,
    page: usize,
}

impl Residence {
    pub(crate) fn open(page: usize, buffer: &mut Buffer, room: &mut Answers) -> Self {
        const MADV_GUARD_REMOVE: i32 = 103;
        let page_map = File::open(None, c"/proc/thread-self/pagemap");
        let (mut can_use_mincore, mut may_have_markers, mut is_emulated) = (false, true, false);
        if page_map.is_none() {
            let mut note_filter = |line: &[u8]| can_use_mincore |= figure(line, b"Seccomp:", 10) == Some(0);
            File::open(None, c"/proc/thread-self/status")
                .and_then(|file| file.lines(buffer, &mut note_filter));
            if can_use_mincore {
                // SAFETY: the range is empty, so the kernel only says whether it knows the advice.
                let outcome = unsafe { call(libc::SYS_madvise, [0, 0, MADV_GUARD_REMOVE as usize]) };
                // gVisor accepts any advice for an empty range, and has no markers.
                // SAFETY: as above.
                is_emulated = unsafe { call(libc::SYS_madvise, [0, 0, i32::MAX as usize]) }.is_ok();
                may_have_markers = outcome.is_ok() && !is_emulated;
            }
        }
        let any_page = Pages::at(align_down(buffer.as_ptr() as usize, page), page);
        let can_scan =
            page_map.as_ref().and_then(|file| by_scan(file, false, any_page, room, &mut |_, _| {})).is_some();
        let needs_use = !can_scan;
        Self {
            page_map,
            can_scan,
            can_use_mincore,
            may_have_markers,
            is_emulated,
            needs_use,
            entries_read: 0,
            page,
        }
    }

    /// Whether nothing tells which pages of a mapping are written, and all of those could lie in `bytes` of it.
    pub(crate) fn can_only_guess(&self, mapping: &Mapping, bytes: usize) -> bool {
        let is_blind = self.page_map.is_none() && !self.can_use_mincore;
        self.is_emulated || is_blind && mapping.resident + mapping.swapped <= bytes
    }

    /// If not, [`Self::runs`] may give untouched pages too.
    pub(crate) fn is_precise(&self) -> bool {
        self.page_map.is_some()
    }

    /// Visits the runs of `pages`, which lie in `mapping`, that may have been written. Returns nothing if some
    /// may have been left out.
    pub(crate) fn runs(
        &mut self,
        mapping: &Mapping,
        pages: Pages,
        room: &mut Answers,
        visit: Visit,
    ) -> Option<()> {
        if self.needs_use && mapping.resident + mapping.swapped == 0 {
            return Some(());
        }
        let Some(file) = &self.page_map else {
            let is_sure = !mapping.has_file && !self.may_have_markers;
            // A read of a missing page would wait for a thread that is stopped.
            if mapping.has_fault_handler {
                return (self.can_use_mincore && mapping.swapped == 0)
                    .then(|| self.by_mincore(pages, is_sure, room, visit))?;
            }
            if !self.can_use_mincore
                || mapping.swapped != 0
                || self.by_mincore(pages, is_sure, room, visit).is_none()
            {
                visit(pages, is_sure);
            }
            return Some(());
        };
        self.can_scan = self.can_scan && by_scan(file, mapping.has_file, pages, room, visit).is_some();
        if self.can_scan {
            return Some(());
        }
        self.entries_read += pages.len() / self.page;
        self.by_entries(file, pages, room, visit)
    }

    fn by_entries(&self, file: &File, pages: Pages, room: &mut Answers, visit: Visit) -> Option<()> {
        const PRESENT: usize = 1 << 63;
        /// A guard marker counts as swapped out too.
        const SWAPPED: usize = 1 << 62;
        const OF_FILE: usize = 1 << 61;
        for start in (pages.start..pages.end).step_by(room.len() * self.page) {
            let count = ((pages.end - start) / self.page).min(room.len());
            let entries = room.get_mut(..count)?;
            let (len, offset) = (size_of_val(entries), start / self.page * size_of::<usize>());
            // SAFETY: the buffer is as long as stated.
            let read =
                unsafe { call(libc::SYS_pread64, [file.0, entries.as_mut_ptr() as usize, len, offset]) };
            (read == Ok(len)).then_some(())?;
            let kind = |entry: &usize| entry & (PRESENT | SWAPPED | OF_FILE);
            let mut run = Pages::at(start, 0);
            for alike in entries.chunk_by(|one, other| kind(one) == kind(other)) {
                run = Pages::at(run.end, alike.len() * self.page);
                if let Some(kind @ (PRESENT | SWAPPED)) = alike.first().map(kind) {
                    visit(run, kind == PRESENT);
                }
            }
        }
        Some(())
    }

    fn by_mincore(&self, pages: Pages, is_sure: bool, room: &mut Answers, visit: Visit) -> Option<()> {
        for start in (pages.start..pages.end).step_by(size_of::<Answers>() * self.page) {
            let count = ((pages.end - start) / self.page).min(size_of::<Answers>());
            // SAFETY: the buffer has a byte for each page.
            let flags = unsafe {
                call(libc::SYS_mincore, [start, count * self.page, room.as_mut_ptr() as usize]).ok()?;
                core::slice::from_raw_parts(room.as_ptr().cast::<u8>(), count)
            };
            let mut run = Pages::at(start, 0);
            for alike in flags.chunk_by(|one, other| one & 1 == other & 1) {
                run = Pages::at(run.end, alike.len() * self.page);
                if alike.first().is_some_and(|flag| flag & 1 != 0) {
                    visit(run, is_sure);
                }
            }
        }
        Some(())
    }
}

fn by_scan(file: &File, has_file: bool, mut pages: Pages, room: &mut Answers, visit: Visit) -> Option<()> {
    const PAGEMAP_SCAN: usize = 0xc060_6610;
    const OF_FILE: usize = 1 << 2;
    const PRESENT: usize = 1 << 3;
    const SWAPPED: usize = 1 << 4;
    const ZERO_PAGE: usize = 1 << 5;
    /// The kernel's `pm_scan_arg`.
    #[repr(C)]
    #[derive(Default)]
    struct Question {
        size: usize,
        flags: usize,
        range: [usize; 2],
        stopped_at: usize,
        answers: [usize; 2],
        most_pages: usize,
        inverted: usize,
        all_of: usize,
        any_of: usize,
        returned: usize,
    }
    // To tell a file's pages, the kernel must look up each one.
    let unwanted = ZERO_PAGE | if has_file { OF_FILE } else { 0 };
    while !pages.is_empty() {
        let mut question = Question {
            size: size_of::<Question>(),
            range: [pages.start, pages.end],
            answers: [room.as_mut_ptr() as usize, room.len() / 3],
            inverted: unwanted,
            all_of: unwanted,
            any_of: PRESENT | SWAPPED,
            returned: PRESENT,
            ..Question::default()
        };
        // SAFETY: the question has the kernel's layout, and the buffer is as long as it states.
        let count = match unsafe { call(libc::SYS_ioctl, [file.0, PAGEMAP_SCAN, &raw mut question as usize]) }
        {
            Err(Errno(libc::EINTR)) => continue,
            outcome => outcome.ok()?,
        };
        for answer in room.chunks_exact(3).take(count) {
            visit(Pages { start: answer[0], end: answer[1] }, answer[2] == PRESENT);
        }
        // An answer that does not fill the buffer is the last.
        let is_cut_short = count == room.len() / 3;
        pages.start = if is_cut_short { question.stopped_at.min(pages.end) } else { pages.end };
    }
    Some(())
}
