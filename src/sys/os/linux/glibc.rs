//! glibc's own symbols, found without `dlsym`, which locks, may allocate, and may be wrapped.

use core::ffi::{CStr, c_char};

use libc::Elf64_Sym;

use super::link;

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub(super) struct LinkMap {
    pub(super) bias: usize,
    pub(super) name: *const c_char,
    /// Pairs of a tag and a value, up to a tag of zero.
    dynamic: *const [usize; 2],
    next: *const LinkMap,
    pub(super) previous: *const LinkMap,
}

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The address of what `libc.so.6` defines under `name`. There is none in a static program, or on musl.
pub(super) fn symbol(name: &[u8]) -> Option<usize> {
    let libc = libc_map()?;
    // SAFETY: libc stays loaded, and these are the tables that the loader itself uses. On the supported CPUs
    // it has added the bias to their entries.
    unsafe {
        let entries = (0..).map(|index| *libc.dynamic.add(index)).take_while(|[tag, _]| *tag != 0);
        let table = |wanted| entries.clone().find(|[tag, _]| *tag == wanted).map(|[_, address]| address);
        let (names, symbols) = (table(DT_STRTAB)? as *const c_char, table(DT_SYMTAB)? as *const Elf64_Sym);
        let mut candidates = chain(table(DT_GNU_HASH)? as *const u32, name).map(|index| &*symbols.add(index));
        let found =
            candidates.find(|found| CStr::from_ptr(names.add(found.st_name as usize)).to_bytes() == name);
        found.map(|found| libc.bias.wrapping_add(found.st_value as usize))
    }
}

fn libc_map() -> Option<&'static LinkMap> {
    let list = link::loaders_list() as *const [*const LinkMap; 2];
    // SAFETY: the list's head follows a version number. The entries up to libc's came with the program, and
    // are never changed or freed. Each has a name, which is a C string.
    unsafe {
        let first = list.as_ref()?[1].as_ref();
        let mut maps = core::iter::successors(first, |map| map.next.as_ref());
        maps.find(|map| CStr::from_ptr(map.name).to_bytes().ends_with(b"/libc.so.6"))
    }
}

/// The indices of the symbols that share a bucket with `name`.
///
/// # Safety
/// `table` is a GNU hash table: a header of four words, a filter, the buckets, and a word for each symbol.
unsafe fn chain(table: *const u32, name: &[u8]) -> impl Iterator<Item = usize> {
    let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
    // SAFETY: passed on to the caller. A bucket holds the first index of its chain, whose last word is odd.
    unsafe {
        let [bucket_count, skipped, filter_len] = table.cast::<[u32; 3]>().read().map(|word| word as usize);
        let buckets = table.add(4 + 2 * filter_len);
        let first = (hash as usize).checked_rem(bucket_count).map(|bucket| *buckets.add(bucket) as usize);
        core::iter::successors(first.filter(|&first| first != 0), move |index| {
            (*buckets.add(bucket_count + index - skipped) & 1 == 0).then_some(index + 1)
        })
    }
}

#[cfg(all(test, target_env = "gnu", not(target_feature = "crt-static")))]
mod tests {
    #[test]
    fn finds_what_the_loader_finds() {
        for name in [c"getpid", c"mallopt", c"__abort_msg", c"no_such_function"] {
            // SAFETY: the name is a C string.
            let expected = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
            assert_eq!(super::symbol(name.to_bytes()).unwrap_or(0), expected, "{name:?}");
        }
    }
}
