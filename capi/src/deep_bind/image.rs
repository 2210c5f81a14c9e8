//! The dynamic symbols of a shared library, where the loader has mapped them.

use core::ffi::{c_int, c_void};
use core::mem::{MaybeUninit, transmute};
use core::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};
use ravelin::raw::library::Symbols;

use super::protection;
use crate::cxx::arch::address_of;

pub(super) struct Image {
    /// What the loader adds to the file's addresses.
    bias: usize,
    segments: &'static [Elf64_Phdr],
    pub(super) symbols: Symbols,
}

impl Image {
    /// The library that holds `address`.
    ///
    /// # Safety
    /// That library is never unloaded.
    pub(super) unsafe fn around(address: usize) -> Option<Self> {
        type Dladdr = Option<unsafe extern "C" fn(usize, *mut libc::Dl_info) -> c_int>;
        let mut info = MaybeUninit::uninit();
        // SAFETY: the address is zero or that of `dladdr`, which fills `info` in if it succeeds.
        let start = unsafe {
            let dladdr = transmute::<usize, Dladdr>(address_of!(".weak dladdr", "dladdr"))?;
            (dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase as usize)?
        };
        // SAFETY: a library's first segment starts with its file header, and holds its program headers.
        let segments: &[Elf64_Phdr] = unsafe {
            let header = &*(start as *const Elf64_Ehdr);
            slice::from_raw_parts((start + header.e_phoff as usize) as _, header.e_phnum.into())
        };
        let first = |kind| segments.iter().find(|segment| segment.p_type == kind);
        let bias = start.wrapping_sub(first(libc::PT_LOAD)?.p_vaddr as usize);
        let dynamic = bias.wrapping_add(first(libc::PT_DYNAMIC)?.p_vaddr as usize);
        // SAFETY: passed on to the caller.
        Some(Self { bias, segments, symbols: unsafe { Symbols::of_library(bias, dynamic) }? })
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    fn segment_at(&self, address: usize) -> Option<&Elf64_Phdr> {
        let linked_at = address.wrapping_sub(self.bias) as u64;
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.find(|segment| linked_at.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    fn properties(&self) -> &[u32] {
        const PT_GNU_PROPERTY: u32 = 0x6474_e553;
        let Some(notes) = self.segments.iter().find(|segment| segment.p_type == PT_GNU_PROPERTY) else {
            return &[];
        };
        let start = self.bias.wrapping_add(notes.p_vaddr as usize);
        debug_assert!(self.contains(start) && start.is_multiple_of(4));
        // SAFETY: the loader has read the same words.
        unsafe { slice::from_raw_parts(start as _, notes.p_memsz as usize / 4) }
    }

    /// Makes each later look-up of a name give its replacement, unless it already leads out of the library.
    /// Returns nothing if the table cannot be written.
    ///
    /// # Safety
    /// Each replacement can stand in for its function for good. No other thread is in this function.
    pub(super) unsafe fn redirect(&self, replacement: impl Fn(&[u8]) -> Option<usize>) -> Option<()> {
        let core::ops::Range { start, end } = self.symbols.range();
        // On aarch64 the table is in the segment of the code, which other threads may be running.
        let usual = protection::of_segment(self.segment_at(start)?, self.properties());
        // SAFETY: reads the auxiliary vector.
        let page = start - start % unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        // SAFETY: the pages keep every right that the loader gave them.
        let protect = |rights| unsafe { libc::mprotect(page as *mut c_void, end - page, rights) } == 0;

        protect(usual | libc::PROT_WRITE).then_some(())?;
        for symbol in self.symbols.all().filter(|symbol| self.contains(symbol.address())) {
            if let Some(address) = replacement(symbol.name) {
                // SAFETY: the table has just become writable, and the caller answers for the replacement.
                unsafe { symbol.redirect(address) };
            }
        }
        protect(usual);
        Some(())
    }
}
