//! The ways to ask the dynamic loader about an address.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use core::{ptr, slice};

use super::{Module, SMALLEST_PAGE, Segment, auxiliary};
use crate::sys::os::linux::loaded::{self, LinkMap};
use crate::sys::os::linux::{futex, link, process};

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    rest: [usize; 8],
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// How long a module stays loaded. Its place in the loader's list may tell: see [`loaded`].
#[derive(Clone, Copy)]
pub(super) enum Lifetime {
    Process,
    Unknown,
    ByPlaceInList(*const LinkMap),
}

impl Lifetime {
    pub(super) fn is_process(self) -> bool {
        let Self::ByPlaceInList(wanted) = self else { return matches!(self, Self::Process) };
        let loader = find_object().and_then(|find| call(find, auxiliary(libc::AT_BASE)));
        let mut entry = loader.map_or(ptr::null(), |found| found.link_map);
        while !entry.is_null() && entry != wanted {
            // SAFETY: this part of the list is never changed or freed.
            entry = unsafe { (*entry).previous };
        }
        !entry.is_null()
    }
}

pub(super) fn find(pc: usize) -> Option<Module> {
    match find_object() {
        Some(find) => describe(&call(find, pc)?).or_else(|| search_list(pc)),
        None => find_permanent(pc).or_else(|| search_list(pc)),
    }
}

pub(super) fn find_without_lock(pc: usize) -> Option<Module> {
    match find_object() {
        Some(find) => describe(&call(find, pc)?),
        None => find_permanent(pc).or_else(|| own_module().filter(|own| own.contains(pc))),
    }
}

/// The list does not say where a library ends, but its code lies between its header and its dynamic section.
fn find_permanent(pc: usize) -> Option<Module> {
    let is_around = |map: &&LinkMap| map.bias != 0 && (map.bias..map.dynamic).contains(&pc);
    loaded::with_the_program().filter(is_around).find_map(|map| {
        // The header lies elsewhere if the library is not linked at address zero.
        (map.bias.is_multiple_of(SMALLEST_PAGE) && futex::is_readable(map.bias)).then_some(())?;
        // SAFETY: the page is readable, and stays so if it is the library's, which the last line makes sure of.
        let segments = unsafe { segments_at(map.bias) }?;
        let module = Module { bias: map.bias, segments, name: map.name, lifetime: Lifetime::Process };
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        (module.span(dynamic).start == map.dynamic && module.contains(pc)).then_some(module)
    })
}

/// The module that holds this code, without its name.
fn own_module() -> Option<Module> {
    let header = Some(link::own_header()).filter(|&header| header != 0)?;
    // SAFETY: the linker defines the symbol only for a header that is loaded.
    let segments = unsafe { segments_at(header) }?;
    let bias = header.wrapping_sub(super::loaded(segments).next()?.p_vaddr as usize);
    Some(Module { bias, segments, name: ptr::null(), lifetime: Lifetime::Unknown })
}

/// `_dl_find_object`, which takes no lock.
fn find_object() -> Option<FindObject> {
    // SAFETY: the address is zero or that function's.
    unsafe { core::mem::transmute::<usize, Option<FindObject>>(link::object_finder()) }
}

fn call(find: FindObject, pc: usize) -> Option<Found> {
    let mut found = Found { flags: 0, start: 0, end: 0, link_map: ptr::null(), rest: [0; 8] };
    // SAFETY: any address may be asked about, and the result has glibc's layout.
    (unsafe { find(pc, &mut found) } == 0 && !found.link_map.is_null()).then_some(found)
}

fn describe(found: &Found) -> Option<Module> {
    // SAFETY: a loaded module's first page is mapped, and its link map is alive.
    let (segments, map) = unsafe { (segments_at(found.start)?, &*found.link_map) };
    let lifetime = Lifetime::ByPlaceInList(found.link_map);
    Some(Module { bias: map.bias, segments, name: map.name, lifetime })
}

/// Reads the segments from a module's first page, unless a tool has moved them elsewhere.
///
/// # Safety
/// The page at `start` is readable while the result is used.
unsafe fn segments_at(start: usize) -> Option<&'static [Segment]> {
    if !start.is_multiple_of(SMALLEST_PAGE) {
        return None;
    }
    // SAFETY: passed on to the caller.
    let file = unsafe { &*(start as *const libc::Elf64_Ehdr) };
    let (offset, count) = (file.e_phoff as usize, usize::from(file.e_phnum));
    let in_first_page = offset.saturating_add(count * size_of::<Segment>()) <= SMALLEST_PAGE;
    if !file.e_ident.starts_with(b"\x7fELF") || !in_first_page || offset % 8 != 0 {
        return None;
    }
    // SAFETY: just checked to be aligned and within that page.
    Some(unsafe { slice::from_raw_parts((start + offset) as *const _, count) })
}

struct Search {
    pc: usize,
    found: Option<Module>,
}

fn search_list(pc: usize) -> Option<Module> {
    let _searching = Searching::begin()?;
    let mut search = Search { pc, found: None };
    // SAFETY: the callback is given the type it expects.
    unsafe { libc::dl_iterate_phdr(Some(examine), (&raw mut search).cast()) };
    search.found
}

unsafe extern "C" fn examine(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
    // SAFETY: libc passes a valid entry, and the pointer from `search_list`.
    let (info, search) = unsafe { (&*info, &mut *data.cast::<Search>()) };
    if info.dlpi_phdr.is_null() {
        return 0;
    }
    // SAFETY: libc keeps these headers as long as the module.
    let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    // musl's `dlclose` unloads nothing.
    let lifetime = if cfg!(target_env = "musl") { Lifetime::Process } else { Lifetime::Unknown };
    let module = Module { bias: info.dlpi_addr as usize, segments, name: info.dlpi_name, lifetime };
    if module.contains(search.pc) {
        search.found = Some(module);
    }
    let is_loader = module.contains(auxiliary(libc::AT_BASE));
    if let Some(found) = search.found.as_mut().filter(|_| is_loader) {
        found.lifetime = Lifetime::Process;
    }
    c_int::from(is_loader && search.found.is_some())
}

/// glibc's `fork` does not release the lock of `dl_iterate_phdr`. A child that was forked in the
/// middle of another thread's search must do without the list, or it would wait for ever.
struct Searching;

/// A process id in the high half, and how many of its threads are searching in the low half.
static SEARCHERS: AtomicU64 = AtomicU64::new(0);

impl Searching {
    fn begin() -> Option<Self> {
        let process = process::id() as u32;
        let join = |state: u64| match ((state >> 32) as u32 == process, state as u32) {
            (true, _) => Some(state + 1),
            (false, 0) => Some(u64::from(process) << 32 | 1),
            (false, _) => None,
        };
        SEARCHERS.fetch_update(SeqCst, SeqCst, join).ok().map(|_| Self)
    }
}

impl Drop for Searching {
    fn drop(&mut self) {
        SEARCHERS.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    #[cfg(not(target_feature = "crt-static"))]
    fn all_ways_agree_on_libc() {
        let pc = libc::getpid as *const () as usize;
        let (found, listed) = (find(pc).unwrap(), search_list(pc).unwrap());
        assert!(found.path().windows(4).any(|part| part == b"libc"));
        assert_eq!(found.path(), listed.path());
        assert_eq!((found.bias(), found.range()), (listed.bias(), listed.range()));
        assert!(found.is_permanent() && listed.is_permanent());
        let permanent = find_permanent(pc).unwrap();
        assert_eq!((permanent.path(), permanent.range()), (listed.path(), listed.range()));
    }

    #[test]
    fn the_kernel_and_the_list_agree_on_the_program() {
        let pc = find as *const () as usize;
        let (main, listed) = (super::super::containing(pc).unwrap(), search_list(pc).unwrap());
        assert_eq!((main.bias(), main.range()), (listed.bias(), listed.range()));
        assert_eq!(own_module().map(|own| (own.bias(), own.range())), Some((main.bias(), main.range())));
        assert_eq!(main.path(), std::env::current_exe().unwrap().as_os_str().as_encoded_bytes());
        assert!(super::super::containing(&raw const pc as usize).is_none());
    }

    #[test]
    fn a_gap_between_segments_belongs_to_no_module() {
        static SEGMENTS: [Segment; 2] = [segment(0), segment(2 << 20)];
        const fn segment(p_vaddr: u64) -> Segment {
            // SAFETY: a segment consists of integers.
            Segment { p_type: libc::PT_LOAD, p_vaddr, p_memsz: 4096, ..unsafe { core::mem::zeroed() } }
        }
        let module =
            Module { bias: 1 << 30, segments: &SEGMENTS, name: ptr::null(), lifetime: Lifetime::Process };
        assert_eq!(
            [0, 1 << 20, 2 << 20].map(|offset| module.contains((1 << 30) + offset)),
            [true, false, true]
        );
    }

    #[test]
    fn a_child_forked_during_a_search_keeps_off_the_list() {
        let _searching = Searching::begin().unwrap();
        let mut status = -1;
        // SAFETY: the child makes only signal-safe calls.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(Searching::begin().is_some().into()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    }
}
