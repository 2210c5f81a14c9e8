//! Which loaded ELF file an address belongs to. Nothing here allocates.

mod loader;

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::{AtomicIsize, AtomicU8, Ordering};
use core::{fmt, ptr, slice};

use libc::Elf64_Phdr as Segment;

use super::call::call;
use super::descriptor::Descriptor;
use super::process::auxiliary;
use crate::sys::os::UnwindSegment;

/// The program or one of its libraries. It borrows from the loader, so it is of use only while
/// the module stays loaded, as one with a frame on this thread's stack does.
#[derive(Clone, Copy)]
pub(crate) struct Module {
    bias: usize,
    segments: &'static [Segment],
    /// Null or empty for the main program.
    name: *const c_char,
    lifetime: loader::Lifetime,
}

/// The module that `pc` lies in.
///
/// Before glibc 2.35 and on musl, a library that `dlopen` brought is looked up under a lock of the loader,
/// which calls `free` while it holds that lock. So hold no lock of the allocator here.
pub(crate) fn containing(pc: usize) -> Option<Module> {
    main_program().filter(|main| main.contains(pc)).or_else(|| loader::find(pc))
}

/// The same, but nothing where that would take the loader's lock. The module's path may be wrong.
pub(crate) fn containing_without_lock(pc: usize) -> Option<Module> {
    main_program().filter(|main| main.contains(pc)).or_else(|| loader::find_without_lock(pc))
}

pub(super) fn is_in_program(address: usize) -> bool {
    main_program().is_some_and(|main| main.contains(address))
}

/// Copies the lines of `/proc/self/maps`, or none if that cannot be read.
pub(crate) fn write_mappings(out: &mut dyn fmt::Write) -> fmt::Result {
    let Ok(file) = Descriptor::open(c"/proc/self/maps", libc::O_RDONLY) else { return Ok(()) };
    let (mut buffer, mut kept) = ([0; 512], 0);
    let mut copy = || {
        while let Ok(more @ 1..) = file.read(buffer.get_mut(kept..).unwrap_or_default()) {
            let (filled, mut done) = (kept + more, 0);
            for chunk in buffer.get(..filled).unwrap_or_default().utf8_chunks() {
                out.write_str(chunk.valid())?;
                // The buffer may end inside a character.
                (done, kept) = (done + chunk.valid().len() + chunk.invalid().len(), chunk.invalid().len());
            }
            buffer = core::array::from_fn(|at| buffer.get(done - kept + at).copied().unwrap_or(0));
        }
        Ok(())
    };
    let outcome = copy();
    file.close();
    outcome
}

/// Taken from the kernel, since a static program's libc may not have recorded it yet.
fn main_program() -> Option<Module> {
    let (address, count) = (auxiliary(libc::AT_PHDR), auxiliary(libc::AT_PHNUM));
    if address == 0 {
        return None;
    }
    debug_assert!(address.is_multiple_of(align_of::<Segment>()));
    // SAFETY: the program's headers stay mapped there for ever.
    let segments = unsafe { slice::from_raw_parts(address as *const Segment, count) };
    let linked_at = match segments.iter().find(|segment| segment.p_type == libc::PT_PHDR) {
        Some(headers) => headers.p_vaddr as usize,
        // A static program may lack that entry. Its headers are in the file's first page.
        None => (loaded(segments).next()?.p_vaddr as usize).wrapping_add(address % SMALLEST_PAGE),
    };
    let bias = address.wrapping_sub(linked_at);
    Some(Module { bias, segments, name: ptr::null(), lifetime: loader::Lifetime::Process })
}

impl Module {
    /// What was added to the file's addresses: `pc - bias` is what `addr2line` wants.
    pub(crate) fn bias(&self) -> usize {
        self.bias
    }

    /// From the first byte of the first segment to the end of the last.
    pub(crate) fn range(&self) -> Range<usize> {
        let start = loaded(self.segments).next().map_or(0, |first| self.span(first).start);
        start..loaded(self.segments).next_back().map_or(0, |last| self.span(last).end)
    }

    /// The kernel leaves the gaps between the segments of the program and of the loader free for other files.
    pub(crate) fn contains(&self, address: usize) -> bool {
        loaded(self.segments).any(|segment| self.span(segment).contains(&address))
    }

    /// The file's path, without a terminator.
    pub(crate) fn path(&self) -> &[u8] {
        // SAFETY: the loader keeps the name as long as the module.
        match unsafe { c_string(self.name) } {
            [] => program_path(),
            name => name,
        }
    }

    /// Whether the module is known to stay loaded as long as this code does.
    pub(crate) fn is_permanent(&self) -> bool {
        self.contains(containing as *const () as usize) || self.lifetime.is_process()
    }

    /// The unwind tables, if the module has an index to them.
    pub(crate) fn unwind_segment(&self) -> Option<UnwindSegment<'static>> {
        let index = self.segments.iter().rfind(|entry| entry.p_type == libc::PT_GNU_EH_FRAME)?;
        let header = self.span(index).start;
        let span = loaded(self.segments)
            .filter(|segment| is_read_only(segment))
            .map(|segment| self.span(segment))
            .find(|span| span.contains(&header))?;
        // SAFETY: the loader mapped the whole segment, readable and not writable.
        let bytes = unsafe { slice::from_raw_parts(span.start as *const u8, span.len()) };
        Some(UnwindSegment { bytes, address: span.start, header: header - span.start })
    }

    /// The first segment, which holds the file's headers and notes. Empty unless it is read-only.
    pub(crate) fn head(&self) -> &'static [u8] {
        let first = loaded(self.segments).next().filter(|first| is_read_only(first));
        // SAFETY: the loader mapped the whole segment, readable and not writable.
        first
            .map(|first| self.span(first))
            .map_or(&[], |span| unsafe { slice::from_raw_parts(span.start as _, span.len()) })
    }

    /// Where in [`Self::head`] the GNU build ID starts, if it has at least eight bytes.
    pub(crate) fn build_id_offset(&self) -> Option<usize> {
        const BUILD_ID: usize = 3;
        let head = self.head();
        let field = |at: usize| Some(u32::from_ne_bytes(*head.get(at..)?.first_chunk()?) as usize);
        self.segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|notes| {
            let mut at = self.span(notes).start.checked_sub(head.as_ptr() as usize)?;
            let (end, unit) =
                (at.checked_add(notes.p_memsz as usize)?, if notes.p_align == 8 { 8 } else { 4 });
            while at < end {
                let (name_len, len, kind) = (field(at)?, field(at + 4)?, field(at + 8)?);
                let contents = (at + 12 + name_len).next_multiple_of(unit);
                if kind == BUILD_ID && len >= 8 && head.get(at + 12..contents)? == b"GNU\0" {
                    return Some(contents);
                }
                at = (contents + len).next_multiple_of(unit);
            }
            None
        })
    }

    pub(crate) fn build_id(&self) -> Option<&'static [u8]> {
        // The note's name and type lie between its contents and their length.
        let (head, at) = (self.head(), self.build_id_offset()?);
        let len = u32::from_ne_bytes(*head.get(at.checked_sub(12)?..)?.first_chunk()?);
        head.get(at..)?.get(..len as usize)
    }

    fn span(&self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start.wrapping_add(segment.p_memsz as usize)
    }
}

const SMALLEST_PAGE: usize = 4096;

/// ELF lists these in address order.
fn loaded(segments: &[Segment]) -> impl DoubleEndedIterator<Item = &Segment> {
    segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD)
}

fn is_read_only(segment: &Segment) -> bool {
    segment.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
}

/// # Safety
/// `start` is null, or a C string that outlives the result.
unsafe fn c_string<'a>(start: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { CStr::from_ptr(start) }.to_bytes() }
}

/// The name given to `execve` is only the second choice: it may be relative, or a script's.
pub(crate) fn program_path() -> &'static [u8] {
    executable().unwrap_or_else(started_as)
}

pub(super) fn started_as() -> &'static [u8] {
    // SAFETY: the kernel put this string at the top of the first stack.
    unsafe { c_string(auxiliary(libc::AT_EXECFN) as *const c_char) }
}

/// The program's file, as the kernel knew it at the first call.
pub(super) fn executable() -> Option<&'static [u8]> {
    const UNREAD: isize = isize::MIN;
    static PATH: [AtomicU8; 512] = [const { AtomicU8::new(0) }; 512];
    static LENGTH: AtomicIsize = AtomicIsize::new(UNREAD);

    if LENGTH.compare_exchange(UNREAD, 0, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
        let link = c"/proc/self/exe".as_ptr() as usize;
        let arguments = [libc::AT_FDCWD as usize, link, PATH.as_ptr() as usize, PATH.len()];
        // SAFETY: one thread gets here, once, and the kernel writes within the buffer.
        let length = unsafe { call(libc::SYS_readlinkat, arguments) }.unwrap_or(0);
        LENGTH.store(length as isize, Ordering::Release);
    }
    // Without an interpreter the link may name the loader, run by hand, and not the program.
    let run_by_loader = auxiliary(libc::AT_BASE) == 0
        && main_program()
            .is_some_and(|main| main.segments.iter().any(|entry| entry.p_type == libc::PT_INTERP));
    let length = LENGTH.load(Ordering::Acquire) as usize;
    // SAFETY: that many bytes were written before the length was, and never change again.
    ((1..PATH.len()).contains(&length) && !run_by_loader)
        .then(|| unsafe { slice::from_raw_parts(PATH.as_ptr().cast(), length) })
}
