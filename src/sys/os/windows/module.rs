//! Which loaded image an address belongs to. Nothing here allocates.

use core::fmt;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;

use super::last_error::Kept;
use super::memory::Run;
use super::text::{LONGEST_PATH, narrow};
use crate::sys::os::UnwindSegment;

/// The program or one of its libraries.
#[derive(Clone, Copy)]
pub(crate) struct Module {
    base: usize,
    len: usize,
    path: [u8; LONGEST_PATH],
    path_len: usize,
}

/// The module that `pc` lies in. It must stay loaded during the call. Hold no lock of the allocator.
pub(crate) fn containing(pc: usize) -> Option<Module> {
    const OFFSET_OF_HEADERS: usize = 0x3c;
    const SIZE_OF_IMAGE: usize = 0x50;
    let base = Run::at(pc).filter(|run| run.is_image)?.reservation;
    // SAFETY: the system has checked the headers of an image, and maps them at its start.
    let field = |offset: usize| unsafe { ((base + offset) as *const u32).read_unaligned() } as usize;
    debug_assert!(field(0) as u16 == u16::from_le_bytes(*b"MZ"));
    let (path, path_len) = path_of(base as HMODULE);
    Some(Module { base, len: field(field(OFFSET_OF_HEADERS) + SIZE_OF_IMAGE), path, path_len })
}

pub(crate) fn containing_without_lock(_pc: usize) -> Option<Module> {
    None
}

fn path_of(module: HMODULE) -> ([u8; LONGEST_PATH], usize) {
    let (_kept, mut wide, mut path) = (Kept::new(), [0; LONGEST_PATH], [0; LONGEST_PATH]);
    // SAFETY: the buffer is as long as stated.
    let len = unsafe { GetModuleFileNameW(module, wide.as_mut_ptr(), LONGEST_PATH as u32) };
    let len = narrow(wide.get(..len as usize).unwrap_or_default(), &mut path);
    // Windows takes either separator, and the core knows only this one.
    (path.map(|byte| if byte == b'\\' { b'/' } else { byte }), len)
}

/// Empty for a thread that asks while another is finding out.
pub(crate) fn program_path() -> &'static [u8] {
    const UNREAD: usize = usize::MAX;
    static PATH: [AtomicU8; LONGEST_PATH] = [const { AtomicU8::new(0) }; LONGEST_PATH];
    static LENGTH: AtomicUsize = AtomicUsize::new(UNREAD);
    if LENGTH.compare_exchange(UNREAD, 0, Relaxed, Relaxed).is_ok() {
        let (path, len) = path_of(core::ptr::null_mut());
        for (place, byte) in PATH.iter().zip(path) {
            place.store(byte, Relaxed);
        }
        LENGTH.store(len, Release);
    }
    // SAFETY: that many bytes were written before the length was, and never change again.
    unsafe { core::slice::from_raw_parts(PATH.as_ptr().cast(), LENGTH.load(Acquire)) }
}

/// Lists the program alone, in the form of Linux's `/proc/self/maps`.
pub(crate) fn write_mappings(out: &mut dyn fmt::Write) -> fmt::Result {
    let Some(own) = containing(write_mappings as *const () as usize) else { return Ok(()) };
    let (range, path) = (own.range(), core::str::from_utf8(own.path()).unwrap_or_default());
    writeln!(out, "{:x}-{:x} r-xp 00000000 00:00 0 {path}", range.start, range.end)
}

impl Module {
    /// Where the image starts: `pc - bias` is the relative address that debuggers want.
    pub(crate) fn bias(&self) -> usize {
        self.base
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.base..self.base + self.len
    }

    pub(crate) fn path(&self) -> &[u8] {
        self.path.get(..self.path_len).unwrap_or_default()
    }

    // The rest describes ELF files.

    pub(crate) fn is_permanent(&self) -> bool {
        false
    }

    /// No image has one: [`super::stack`] walks by the system's own tables.
    pub(crate) fn unwind_segment(&self) -> Option<UnwindSegment<'static>> {
        None
    }

    pub(crate) fn head(&self) -> &'static [u8] {
        &[]
    }

    pub(crate) fn build_id_offset(&self) -> Option<usize> {
        None
    }

    pub(crate) fn build_id(&self) -> Option<&'static [u8]> {
        None
    }
}
