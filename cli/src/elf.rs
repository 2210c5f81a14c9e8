//! What an ELF file says about how it is loaded, and about its functions.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use object::elf::{
    DT_NEEDED, EM_AARCH64, EM_X86_64, FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC,
};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, Object, ReadCache, StringTable};

const MACHINE: u16 = if cfg!(target_arch = "x86_64") { EM_X86_64 } else { EM_AARCH64 };

/// These ask jemalloc about a block, or choose the memory that its blocks come from.
const BLOCK_CONTROLS: [&str; 3] = ["experimental.utilization", "arenas.lookup", "extent_hooks"];

/// Starts what a heap publishes about itself, in the variables of the file that holds its code.
pub const ANCHOR: &[u8; 16] = b"\x7fravelin status\x01";

pub const MAGIC: &[u8] = b"\x7fELF";

/// Whether a file that starts with `head` is 64-bit, little-endian and for this processor.
pub fn is_native(head: &[u8]) -> bool {
    head.get(4..6) == Some(&[2, 1]) && head.get(18..20) == Some(&MACHINE.to_le_bytes())
}

#[derive(Default)]
pub struct Linkage {
    /// The dynamic loader. A static program has none.
    pub loader: Option<String>,
    pub needed: Vec<String>,
    pub defines_malloc: bool,
    /// Ravelin is linked into this very file.
    pub has_ravelin: bool,
    /// A name for `mallctl` in the program that works only on jemalloc's own blocks.
    pub jemalloc_control: Option<&'static str>,
}

impl Linkage {
    pub fn read(file: File) -> object::Result<Self> {
        let data = &ReadCache::new(file);
        let header = FileHeader64::<LE>::parse(data)?;
        let mut linkage = Self::default();
        for segment in header.program_headers(LE, data)? {
            linkage.loader = segment.interpreter(LE, data)?.map(text).or(linkage.loader);
        }
        let sections = header.sections(LE, data)?;
        if let Some((entries, strings)) = sections.dynamic(LE, data)? {
            let strings = sections.strings(LE, data, strings)?;
            for entry in entries.iter().filter(|entry| entry.tag32(LE) == Some(DT_NEEDED)) {
                linkage.needed.extend(entry.val32(LE).and_then(|at| strings.get(at).ok()).map(text));
            }
        }
        // The dynamic table decides. The full one shows a `malloc` that the program keeps to itself.
        for kind in [SHT_DYNSYM, SHT_SYMTAB] {
            let table = sections.symbols(LE, data, kind)?;
            let mut symbols = table.iter();
            if let Some(malloc) = symbols.find(|symbol| symbol.name(LE, table.strings()) == Ok(b"malloc")) {
                linkage.defines_malloc = !malloc.is_undefined(LE);
                break;
            }
        }
        let symbols = sections.symbols(LE, data, SHT_DYNSYM)?;
        let mut imports = symbols.iter().filter(|symbol| symbol.is_undefined(LE));
        if imports
            .any(|symbol| symbol.name(LE, symbols.strings()).is_ok_and(|name| name.starts_with(b"mallctl")))
            && let Some((_, constants)) = sections.section_by_name(LE, b".rodata")
        {
            let constants = String::from_utf8_lossy(constants.data(LE, data)?);
            linkage.jemalloc_control = BLOCK_CONTROLS.into_iter().find(|name| constants.contains(name));
        }
        if let Some((_, variables)) = sections.section_by_name(LE, b".data") {
            linkage.has_ravelin =
                variables.data(LE, data)?.windows(ANCHOR.len()).any(|bytes| bytes == ANCHOR);
        }
        Ok(linkage)
    }

    pub fn uses_glibc(&self) -> bool {
        self.needed.iter().any(|name| name == "libc.so.6")
    }
}

/// The GNU build ID, in hexadecimal.
pub fn build_id(path: &Path) -> Option<String> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let id = ElfFile64::<LE, _>::parse(data).ok()?.build_id().ok()??;
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// The address in the file of its first page, which is zero unless it must be loaded at a fixed place.
pub fn lowest_address(path: &Path) -> Option<u64> {
    let data = &ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?);
    let segments = FileHeader64::<LE>::parse(data).ok()?.program_headers(LE, data).ok()?;
    let first = segments.iter().find(|segment| segment.p_type(LE) == PT_LOAD)?;
    first.p_vaddr(LE).checked_sub(first.p_offset(LE))
}

/// A file's functions by their first addresses, each with its length and its symbol.
#[derive(Default)]
pub struct Functions(BTreeMap<u64, (u64, String)>);

impl Functions {
    pub fn of(path: &Path) -> Option<Self> {
        let data = &ReadCache::new(File::open(path).ok()?);
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let mut functions = BTreeMap::new();
        for table in
            [SHT_SYMTAB, SHT_DYNSYM].map(|kind| sections.symbols(LE, data, kind)).into_iter().flatten()
        {
            // One read for all the names.
            let Ok(names) = sections.section(table.string_section()).and_then(|names| names.data(LE, data))
            else {
                continue;
            };
            let names = StringTable::new(names, 0, names.len() as u64);
            for symbol in table.iter().filter(|symbol| symbol.st_type() == STT_FUNC && symbol.st_size(LE) > 0)
            {
                if let Ok(name) = symbol.name(LE, names) {
                    functions.entry(symbol.st_value(LE)).or_insert_with(|| (symbol.st_size(LE), text(name)));
                }
            }
        }
        Some(Self(functions))
    }

    /// The symbol of the function that holds `address`.
    pub fn at(&self, address: u64) -> Option<&str> {
        let (start, (len, symbol)) = self.0.range(..=address).next_back()?;
        (address - start < *len).then_some(symbol)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
