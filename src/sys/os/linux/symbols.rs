//! The dynamic symbols of a library that glibc has loaded, by its GNU hash table.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::slice;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use libc::Elf64_Sym;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The symbols that one library defines.
pub struct Symbols {
    /// What the loader adds to the file's addresses.
    bias: usize,
    names: *const c_char,
    /// There is one for each word of `chains`.
    entries: *mut Elf64_Sym,
    /// The number of the first entry. Those before it are the library's imports.
    first: usize,
    /// For each hash, the number of the first entry of its chain, or zero.
    buckets: &'static [u32],
    /// The last word of a chain is odd.
    chains: &'static [u32],
}

/// One of them. Other threads may be looking it up.
pub struct Symbol {
    pub name: &'static [u8],
    bias: usize,
    value: &'static AtomicU64,
}

impl Symbols {
    /// # Safety
    /// `dynamic` is the dynamic section of a library that glibc has loaded with this `bias`, for good.
    pub unsafe fn of_library(bias: usize, dynamic: usize) -> Option<Self> {
        debug_assert!(dynamic != 0 && dynamic.is_multiple_of(8));
        // SAFETY: the section holds pairs of a tag and a value, up to a tag of zero.
        let pairs = (0..).map(|index| unsafe { *(dynamic as *const [usize; 2]).add(index) });
        let pairs = pairs.take_while(|[tag, _]| *tag != 0);
        // On the supported CPUs, glibc has already added the bias to these values.
        let table = |wanted| pairs.clone().find(|[tag, _]| *tag == wanted).map(|[_, address]| address);
        let hashes = table(DT_GNU_HASH)? as *const u32;
        // SAFETY: the table has a header of four words, a filter, the buckets, and then the chains.
        let (first, buckets) = unsafe {
            let [count, first, filter_len] = hashes.cast::<[u32; 3]>().read().map(|word| word as usize);
            (first, slice::from_raw_parts(hashes.add(4 + 2 * filter_len), count))
        };
        let (chains, last_chain) = (buckets.as_ptr_range().end, *buckets.iter().max()? as usize);
        // SAFETY: the chains lie in the order of their buckets, so the table ends where this one does.
        let chains = unsafe {
            let last = (last_chain.checked_sub(first)?..).find(|&index| *chains.add(index) & 1 == 1)?;
            slice::from_raw_parts(chains, last + 1)
        };
        let entries = (table(DT_SYMTAB)? as *mut Elf64_Sym).wrapping_add(first);
        Some(Self { bias, names: table(DT_STRTAB)? as _, entries, first, buckets, chains })
    }

    /// The addresses of the table of entries.
    pub fn range(&self) -> Range<usize> {
        self.entries as usize..self.entries.wrapping_add(self.chains.len()) as usize
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol> {
        (0..).map_while(|index| self.get(index))
    }

    pub fn address_of(&self, name: &[u8]) -> Option<usize> {
        let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let bucket = self.buckets.get((hash as usize).checked_rem(self.buckets.len())?)?;
        let start = (*bucket as usize).checked_sub(self.first)?;
        let len = self.chains.get(start..)?.iter().position(|word| word & 1 == 1)? + 1;
        let mut chain = (start..start + len).filter_map(|index| self.get(index));
        chain.find(|symbol| symbol.name == name).map(|symbol| symbol.address())
    }

    fn get(&self, index: usize) -> Option<Symbol> {
        // SAFETY: the index is within the table, whose names are C strings and whose values are aligned.
        (index < self.chains.len()).then(|| unsafe {
            let entry = self.entries.add(index);
            let name = CStr::from_ptr(self.names.add((*entry).st_name as usize)).to_bytes();
            Symbol { name, bias: self.bias, value: AtomicU64::from_ptr(&raw mut (*entry).st_value) }
        })
    }
}

impl Symbol {
    pub fn address(&self) -> usize {
        self.bias.wrapping_add(self.value.load(Relaxed) as usize)
    }

    /// Makes each later look-up give `address`.
    ///
    /// # Safety
    /// The table is writable, and what lies at `address` can stand in for the symbol for good.
    pub unsafe fn redirect(&self, address: usize) {
        self.value.store(address.wrapping_sub(self.bias) as u64, Relaxed);
    }
}
