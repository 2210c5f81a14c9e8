//! Which threads the process has, and why one has not answered a signal.

use core::ffi::CStr;

use super::{Buffer, File, figure, number};

/// What a thread does about a signal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Condition {
    /// It will not run the program's code: it has exited, or is a worker of the kernel's, as for `io_uring`.
    pub(crate) is_absent: bool,
    pub(crate) is_asleep: bool,
    pub(crate) blocks_signal: bool,
    pub(crate) has_signal_pending: bool,
}

/// The folder that lists the threads.
pub(crate) struct Tasks(File);

impl Tasks {
    pub(crate) fn open() -> Option<Self> {
        File::open(None, c"/proc/self/task").map(Self)
    }

    /// The number of threads at one instant. A list can lack a thread that follows one which exits meanwhile.
    pub(crate) fn count(&self, buffer: &mut Buffer) -> Option<usize> {
        let mut count = None;
        let mut note = |line: &[u8]| count = count.or_else(|| figure(line, b"Threads:", 10));
        File::open(Some(&self.0), c"../status")?.lines(buffer, &mut note)?;
        count
    }

    /// Returns nothing if the list could not be read in full.
    pub(crate) fn list(&self, buffer: &mut Buffer, visit: &mut dyn FnMut(u32)) -> Option<()> {
        const LENGTH_AT: usize = 16;
        const NAME_AT: usize = 19;
        self.0.pieces(libc::SYS_getdents64, buffer, &mut |mut entries| {
            while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
                let name = entries.get(NAME_AT..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
                if let Some(id) = name.and_then(|name| number(name.to_bytes(), 10)) {
                    visit(id as u32);
                }
                let len = usize::from(u16::from_le_bytes([low, high]));
                entries = entries.get(len.max(1)..).unwrap_or_default();
            }
        })
    }

    pub(crate) fn condition(&self, thread: u32, signal: i32, buffer: &mut Buffer) -> Condition {
        /// `PF_EXITING` and `PF_IO_WORKER`.
        const ABSENT: usize = 0x4 | 0x10;
        /// Counted from the end of the thread's name.
        const FLAGS_FIELD: usize = 7;
        let mut condition = Condition::default();
        let has_signal =
            |line: &[u8], name| figure(line, name, 16).is_some_and(|set| set >> (signal - 1) & 1 != 0);
        self.lines_of(thread, b"/status\0", buffer, &mut |line| {
            condition.is_absent |= line.starts_with(b"State:\tZ");
            condition.is_asleep |= line.starts_with(b"State:\tS");
            condition.blocks_signal |= has_signal(line, b"SigBlk:");
            condition.has_signal_pending |= has_signal(line, b"SigPnd:");
        });
        let mut flags = None;
        self.lines_of(thread, b"/stat\0", buffer, &mut |line| {
            let after_name = line.rsplit(|&byte| byte == b')').next().unwrap_or_default();
            flags = after_name.split(|&byte| byte == b' ').nth(FLAGS_FIELD).and_then(|text| number(text, 10));
        });
        condition.is_absent |= flags.is_some_and(|flags| flags & ABSENT != 0);
        condition
    }

    /// The system call in which a thread waits: its number, and its arguments, stack pointer and address.
    pub(crate) fn call_of(&self, thread: u32) -> Option<(u32, [usize; 8])> {
        let (mut text, mut registers) = ([0; 192], [0; 8]);
        let text = self.file_of(thread, b"/syscall\0")?.piece(libc::SYS_read, &mut text)?;
        let mut fields = text.trim_ascii_end().split(|&byte| byte == b' ');
        let call = number(fields.next()?, 10)?;
        for register in &mut registers {
            *register = number(fields.next()?.strip_prefix(b"0x")?, 16)?;
        }
        Some((call as u32, registers))
    }

    fn lines_of(&self, thread: u32, file: &[u8], buffer: &mut Buffer, visit: &mut dyn FnMut(&[u8])) {
        self.file_of(thread, file).and_then(|file| file.lines(buffer, visit));
    }

    fn file_of(&self, thread: u32, file: &[u8]) -> Option<File> {
        let digits =
            (0..=thread.max(1).ilog10()).rev().map(|place| b'0' + (thread / 10u32.pow(place) % 10) as u8);
        let mut path = [0; 24];
        for (place, byte) in path.iter_mut().zip(digits.chain(file.iter().copied())) {
            *place = byte;
        }
        File::open(Some(&self.0), CStr::from_bytes_until_nul(&path).ok()?)
    }
}
