//! The process's threads and memory, as `/proc` lists them. Nothing here allocates.

use core::ffi::CStr;
use core::ops::Range;

use super::call::call;
use super::descriptor::Descriptor;
use super::futex::is_readable;
use crate::sys::arch::load::load_word;
use crate::sys::pages::Pages;

/// Longer lines are cut to this length.
const LINE: usize = 64;

struct File(usize);

impl File {
    fn open(folder: Option<&Self>, path: &CStr) -> Option<Self> {
        let folder = folder.map_or(libc::AT_FDCWD as usize, |folder| folder.0);
        let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
        // SAFETY: the path is a C string.
        unsafe { call(libc::SYS_openat, [folder, path.as_ptr() as usize, flags]) }.ok().map(Self)
    }

    /// Visits what each `read` or `getdents64` returns, up to the end of the file.
    #[inline(never)]
    fn pieces(&self, number: libc::c_long, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        let mut buffer = [0; 1024];
        loop {
            // SAFETY: the buffer is as long as stated.
            match unsafe { call(number, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }.ok()? {
                0 => return Some(()),
                len => visit(buffer.get(..len)?),
            }
        }
    }

    fn lines(&self, mut visit: impl FnMut(&[u8])) -> Option<()> {
        let (mut line, mut len) = ([0; LINE], 0);
        self.pieces(libc::SYS_read, &mut |piece| {
            for &byte in piece {
                if byte == b'\n' {
                    visit(line.get(..core::mem::take(&mut len)).unwrap_or_default());
                } else if let Some(place) = line.get_mut(len) {
                    *place = byte;
                    len += 1;
                }
            }
        })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        Descriptor(self.0).close();
    }
}

pub(super) fn number(text: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(core::str::from_utf8(text).ok()?, radix).ok()
}

pub(super) struct Thread<'a> {
    pub(super) id: usize,
    tasks: &'a File,
    name: &'a CStr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SignalState {
    Open,
    /// It blocks the signal while it runs, as every thread does when it starts or exits.
    BlockedRunning,
    /// It blocks the signal, and sleeps.
    BlockedAsleep,
    /// It would get the signal as the result of `sigwait`.
    Awaited,
    /// A main thread that has exited stays in the list.
    Exited,
}

impl Thread<'_> {
    pub(super) fn state_for(&self, signal: i32) -> SignalState {
        let (mut state, mut blocked) = (b'R', 0);
        let folder = File::open(Some(self.tasks), self.name);
        folder.as_ref().and_then(|folder| File::open(Some(folder), c"status")).and_then(|status| {
            status.lines(|line| {
                state = line.strip_prefix(b"State:\t").and_then(<[u8]>::first).copied().unwrap_or(state);
                blocked |= line.strip_prefix(b"SigBlk:\t").and_then(|mask| number(mask, 16)).unwrap_or(0);
            })
        });
        match (state, blocked >> (signal - 1) & 1) {
            (b'Z', _) => SignalState::Exited,
            (b'S', 0) => folder.map_or(SignalState::BlockedRunning, |folder| state_asleep(&folder, signal)),
            (_, 0) => SignalState::Open,
            (b'S', _) => SignalState::BlockedAsleep,
            _ => SignalState::BlockedRunning,
        }
    }
}

/// During `sigwait` the kernel shows the awaited signals as not blocked.
fn state_asleep(folder: &File, signal: i32) -> SignalState {
    let mut state = SignalState::Open;
    let by_call = File::open(Some(folder), c"syscall").and_then(|file| {
        file.lines(|line| {
            let mut fields = line.split(|&byte| byte == b' ');
            if line == b"running" {
                state = SignalState::BlockedRunning;
            } else if fields.next().and_then(|call| number(call, 10))
                == Some(libc::SYS_rt_sigtimedwait as usize)
            {
                let set = fields.next().and_then(|address| number(address.strip_prefix(b"0x")?, 16));
                // SAFETY: the kernel has just read the word, which a sleeping call was given.
                let awaited = set.filter(|&set| is_readable(set)).map(|set| unsafe { load_word(set) });
                if awaited.is_none_or(|awaited| awaited >> (signal - 1) & 1 != 0) {
                    state = SignalState::Awaited;
                }
            }
        })
    });
    // A process that has changed its user may not open that file.
    if by_call.is_none()
        && let Some(file) = File::open(Some(folder), c"wchan")
    {
        const NAME: &[u8] = b"sigtimedwait";
        file.pieces(libc::SYS_read, &mut |function| {
            if function.windows(NAME.len()).any(|part| part == NAME) {
                state = SignalState::Awaited;
            }
        });
    }
    state
}

/// Returns nothing if the list could not be read in full.
pub(super) fn threads(mut visit: impl FnMut(Thread<'_>)) -> Option<()> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let tasks = File::open(None, c"/proc/self/task")?;
    tasks.pieces(libc::SYS_getdents64, &mut |mut entries| {
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let name = entries.get(NAME_AT..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
            if let Some((name, id)) = name.and_then(|name| Some((name, number(name.to_bytes(), 10)?))) {
                visit(Thread { id, tasks: &tasks, name });
            }
            entries = entries.get(usize::from(u16::from_le_bytes([low, high])).max(1)..).unwrap_or_default();
        }
    })
}

/// Says which pages hold anything. `mincore` would too, but systemd's `@system-service` kills on it.
enum PageMap {
    File(File),
    /// A process that has changed its user may not open the file. Every page is then read, which takes a
    /// fault for each untouched one, and so only this many bytes more.
    Blind(usize),
}

impl PageMap {
    const MOST_BLIND: usize = 4 << 30;
    /// The bits of an entry that say that the page is present, or swapped out.
    const IN_USE: u64 = 3 << 62;

    fn open() -> Self {
        File::open(None, c"/proc/thread-self/pagemap").map_or(Self::Blind(Self::MOST_BLIND), Self::File)
    }

    /// Fills in an entry for each page from `start` on.
    fn read(&mut self, start: usize, page: usize, entries: &mut [u64]) -> Option<()> {
        match self {
            Self::File(file) => {
                let (len, offset) = (size_of_val(entries), start / page * size_of::<u64>());
                // SAFETY: the buffer is as long as stated.
                let read =
                    unsafe { call(libc::SYS_pread64, [file.0, entries.as_mut_ptr() as usize, len, offset]) };
                (read == Ok(len)).then_some(())
            }
            Self::Blind(left) => {
                *left = left.checked_sub(entries.len() * page)?;
                entries.fill(Self::IN_USE);
                Some(())
            }
        }
    }
}

/// Visits each page of private, writable memory that has been used, is `wanted`, and can be read.
///
/// Returns nothing if some may have been left out.
pub(crate) fn private_pages(
    page: usize,
    wanted: impl Fn(usize) -> bool,
    mut visit: impl FnMut(Pages),
) -> Option<()> {
    const AT_ONCE: usize = 128;
    let (mut map, mut complete) = (PageMap::open(), true);
    File::open(None, c"/proc/thread-self/maps")?.lines(|line| {
        let Some(mapping) = private_and_writable(line) else { return };
        let mut entries = [0; AT_ONCE];
        for start in mapping.clone().step_by(AT_ONCE * page) {
            let entries = &mut entries[..((mapping.end - start) / page).min(AT_ONCE)];
            complete = complete && map.read(start, page, entries).is_some();
            if !complete {
                return;
            }
            for (address, entry) in (start..mapping.end).step_by(page).zip(entries) {
                // A guard marker counts as swapped out, and does not show in the list of mappings.
                if *entry & PageMap::IN_USE != 0 && wanted(address) && is_readable(address) {
                    visit(Pages::at(address, page));
                }
            }
        }
    })?;
    complete.then_some(())
}

fn private_and_writable(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.splitn(3, |&byte| byte == b'-' || byte == b' ');
    let (start, end) = (number(fields.next()?, 16)?, number(fields.next()?, 16)?);
    matches!(fields.next()?, [b'r', b'w', _, b'p', ..]).then_some(start..end)
}
