//! The process's private mappings.

use super::{Buffer, File, figure, number};
use crate::sys::os::linux::call::call;
use crate::sys::pages::Pages;

/// All zero bytes are an empty one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mapping {
    pub(crate) pages: Pages,
    protection: i32,
    pub(crate) has_file: bool,
    /// It starts where a mapping without access ends, as a thread's stack does.
    pub(crate) follows_guard: bool,
    /// The bytes that the process has written, in memory and in swap. Known only if they were asked for.
    pub(crate) resident: usize,
    pub(crate) swapped: usize,
    /// The program supplies its missing pages, through `userfaultfd`. Known only with the two above.
    pub(crate) has_fault_handler: bool,
}

impl Mapping {
    pub(crate) fn is_readable(&self) -> bool {
        self.protection & libc::PROT_READ != 0
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.protection & libc::PROT_WRITE != 0
    }

    /// Lets the mapping be read, or gives it the access that it was listed with. Returns whether that worked.
    ///
    /// # Safety
    /// No other thread has run since the mapping was listed.
    pub(crate) unsafe fn set_readable(&self, is_readable: bool) -> bool {
        let protection = self.protection | if is_readable { libc::PROT_READ } else { 0 };
        // SAFETY: the mapping loses no access that the program gave it.
        unsafe { call(libc::SYS_mprotect, [self.pages.start, self.pages.len(), protection as usize]) }.is_ok()
    }

    /// Also says whether the mapping can hold what the program has written, and is the process's alone.
    fn parse(line: &[u8]) -> Option<(Self, bool)> {
        let (start, rest) = line.split_at_checked(line.iter().position(|&byte| byte == b'-')?)?;
        let mut fields = rest.get(1..)?.split(|&byte| byte == b' ');
        let pages = Pages { start: number(start, 16)?, end: number(fields.next()?, 16)? };
        let &[read, write, execute, sharing] = fields.next()? else { return None };
        let flags = [(read, libc::PROT_READ), (write, libc::PROT_WRITE), (execute, libc::PROT_EXEC)];
        let protection = flags.iter().filter(|(letter, _)| *letter != b'-').map(|(_, flag)| flag).sum();
        let has_file = fields.nth(2)? != b"0";
        let is_code = has_file && execute != b'-' && write == b'-';
        let is_kernels = pages.end > isize::MAX as usize;
        Some((
            Self { pages, protection, has_file, ..Self::default() },
            sharing == b'p' && !is_code && !is_kernels,
        ))
    }
}

/// Visits each private mapping but for the code of files. `with_use` takes the kernel several times as long.
///
/// Returns nothing if some may have been left out.
pub(crate) fn list(with_use: bool, buffer: &mut Buffer, visit: &mut dyn FnMut(&Mapping)) -> Option<()> {
    // The files of `/proc/self` are empty once the main thread has exited.
    let file =
        File::open(None, if with_use { c"/proc/thread-self/smaps" } else { c"/proc/thread-self/maps" })?;
    let (mut last, mut is_wanted) = (Mapping::default(), false);
    file.lines(buffer, &mut |line| {
        if let Some((next, is_next_wanted)) = Mapping::parse(line) {
            if is_wanted {
                visit(&last);
            }
            let follows_guard = last.protection == 0 && last.pages.end == next.pages.start;
            (last, is_wanted) = (Mapping { follows_guard, ..next }, is_next_wanted);
        } else {
            let bytes = |name| figure(line, name, 10).unwrap_or(0) << 10;
            last.resident += bytes(b"Anonymous:") + bytes(b"Private_Hugetlb:") + bytes(b"Shared_Hugetlb:");
            last.swapped += bytes(b"Swap:");
            let mut flags = line.strip_prefix(b"VmFlags:").unwrap_or_default().split(|&byte| byte == b' ');
            last.has_fault_handler |= flags.any(|flag| flag == b"um" || flag == b"ui");
        }
    })?;
    if is_wanted {
        visit(&last);
    }
    (!last.pages.is_empty()).then_some(())
}
