//! What an ELF file says about how it is loaded, and about its functions.

use std::fs::File;
use std::path::Path;

use object::elf::{DT_NEEDED, EM_AARCH64, EM_X86_64, FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, Object, ReadCache};

const MACHINE: u16 = if cfg!(target_arch = "x86_64") { EM_X86_64 } else { EM_AARCH64 };

/// These ask jemalloc about a block, or choose the memory that its blocks come from.
const BLOCK_CONTROLS: [&str; 3] = ["experimental.utilization", "arenas.lookup", "extent_hooks"];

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

/// The symbol of the function that holds `address`.
pub fn function_at(path: &Path, address: u64) -> Option<String> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
    [SHT_SYMTAB, SHT_DYNSYM].into_iter().find_map(|kind| {
        let table = sections.symbols(LE, data, kind).ok()?;
        let symbol = table.iter().find(|symbol| {
            symbol.st_type() == STT_FUNC && address.wrapping_sub(symbol.st_value(LE)) < symbol.st_size(LE)
        })?;
        symbol.name(LE, table.strings()).ok().map(text)
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
