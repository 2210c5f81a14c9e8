//! The dynamic symbols of a shared library, where the loader has mapped them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{MaybeUninit, transmute};
use core::slice;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use crate::cxx::arch::address_of;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

pub(super) struct Image {
    /// What the loader adds to the file's addresses.
    bias: usize,
    segments: &'static [Elf64_Phdr],
    /// The symbols that the library defines.
    symbols: *mut [Elf64_Sym],
    names: *const c_char,
}

impl Image {
    /// The library that holds `address`. It must be libc or this one, which are never unloaded.
    pub(super) fn around(address: usize) -> Option<Self> {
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
        let dynamic = first(libc::PT_DYNAMIC)?;
        // SAFETY: this segment is mapped, and consists of pairs of a tag and a value.
        let entries: &[[usize; 2]] = unsafe {
            slice::from_raw_parts(
                bias.wrapping_add(dynamic.p_vaddr as usize) as _,
                dynamic.p_memsz as usize / 16,
            )
        };
        // On the supported CPUs, glibc has already added the bias to these entries.
        let table = |wanted| entries.iter().find(|[tag, _]| *tag == wanted).map(|[_, address]| *address);
        // SAFETY: the loader uses the same table.
        let (first, count) = unsafe { hashed_symbols(table(DT_GNU_HASH)? as *const u32) }?;
        let symbols = (table(DT_SYMTAB)? as *mut Elf64_Sym).wrapping_add(first);
        let symbols = core::ptr::slice_from_raw_parts_mut(symbols, count);
        Some(Self { bias, segments, symbols, names: table(DT_STRTAB)? as _ })
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    fn segment_at(&self, address: usize) -> Option<&Elf64_Phdr> {
        let linked_at = address.wrapping_sub(self.bias) as u64;
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.find(|segment| linked_at.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    /// Each symbol's name and value. Other threads may be looking the symbol up.
    fn symbols(&self) -> impl Iterator<Item = (&[u8], &AtomicU64)> {
        // SAFETY: the index is within the table, whose names are C strings and whose values are aligned.
        (0..self.symbols.len()).map(|index| unsafe {
            let symbol = self.symbols.cast::<Elf64_Sym>().add(index);
            let name = CStr::from_ptr(self.names.add((*symbol).st_name as usize));
            (name.to_bytes(), AtomicU64::from_ptr(&raw mut (*symbol).st_value))
        })
    }

    fn address_in(&self, value: &AtomicU64) -> usize {
        self.bias.wrapping_add(value.load(Relaxed) as usize)
    }

    pub(super) fn address_of(&self, wanted: &[u8]) -> Option<usize> {
        self.symbols().find(|(name, _)| *name == wanted).map(|(_, value)| self.address_in(value))
    }

    /// Makes each later look-up of a name give its replacement, unless it already leads out of the library.
    /// Returns nothing if the table cannot be written.
    ///
    /// # Safety
    /// Each replacement can stand in for its function for good. No other thread is in this function.
    pub(super) unsafe fn redirect(&self, replacement: impl Fn(&[u8]) -> Option<usize>) -> Option<()> {
        let start = self.symbols.cast::<u8>() as usize;
        let end = start + self.symbols.len() * size_of::<Elf64_Sym>();
        // On aarch64 the table is in the segment of the code, which other threads may be running.
        let flags = self.segment_at(start)?.p_flags;
        let rights = [(libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        let granted = rights.into_iter().filter(|(flag, _)| flags & flag != 0);
        let usual = granted.fold(libc::PROT_READ, |all, (_, right)| all | right);
        // SAFETY: reads the auxiliary vector.
        let page = start - start % unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        // SAFETY: the pages keep every right that the loader gave them.
        let protect = |rights| unsafe { libc::mprotect(page as *mut c_void, end - page, rights) } == 0;

        protect(usual | libc::PROT_WRITE).then_some(())?;
        for (name, value) in self.symbols() {
            if let Some(address) = replacement(name)
                && self.contains(self.address_in(value))
            {
                value.store(address.wrapping_sub(self.bias) as u64, Relaxed);
            }
        }
        protect(usual);
        Some(())
    }
}

/// The index of the first symbol that a GNU hash table covers, and how many it covers.
///
/// # Safety
/// `table` is such a table: a header of four words, a filter, the buckets, and a word for each symbol.
unsafe fn hashed_symbols(table: *const u32) -> Option<(usize, usize)> {
    // SAFETY: passed on to the caller. A bucket holds the first index of its chain, whose last word is odd.
    unsafe {
        let [bucket_count, first, filter_len] = table.cast::<[u32; 3]>().read().map(|word| word as usize);
        let buckets = table.add(4 + 2 * filter_len);
        let last_chain = *slice::from_raw_parts(buckets, bucket_count).iter().max()? as usize;
        let last =
            (last_chain.checked_sub(first)?..).find(|index| *buckets.add(bucket_count + index) & 1 == 1)?;
        Some((first, last + 1))
    }
}
