//! The time, from the code that the kernel maps into every process.
//!
//! A seccomp filter may kill on the system call, and a preloaded library may wrap libc's function and allocate.

use core::ffi::{CStr, c_int};
use core::slice::from_raw_parts;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

const NAME: &CStr =
    if cfg!(target_arch = "x86_64") { c"__vdso_clock_gettime" } else { c"__kernel_clock_gettime" };
const UNKNOWN: usize = usize::MAX;

/// Milliseconds on a clock that never goes back, or nothing where there is no vDSO.
pub(crate) fn now_ms() -> Option<u64> {
    static FUNCTION: AtomicUsize = AtomicUsize::new(UNKNOWN);
    if FUNCTION.load(Relaxed) == UNKNOWN {
        FUNCTION.store(find().unwrap_or(0), Relaxed);
    }
    type Read = unsafe extern "C" fn(c_int, &mut [u64; 2]) -> c_int;
    let mut time = [0; 2];
    // SAFETY: the address is zero or that function, and the buffer has the layout of a 64-bit `timespec`.
    // The coarse clock is a word of memory, so reading it never falls back on a system call.
    let status = unsafe {
        core::mem::transmute::<usize, Option<Read>>(FUNCTION.load(Relaxed))?(
            libc::CLOCK_MONOTONIC_COARSE,
            &mut time,
        )
    };
    (status == 0).then(|| time[0] * 1000 + time[1] / 1_000_000)
}

fn find() -> Option<usize> {
    const SYMBOL_TABLE: u32 = 11;
    let base = super::process::auxiliary(libc::AT_SYSINFO_EHDR);
    // SAFETY: the entry is zero, or the address of a file that the kernel has mapped whole.
    let file = unsafe { (base as *const Elf64_Ehdr).as_ref() }?;
    debug_assert!(file.e_ident.starts_with(b"\x7fELF"));
    let at = |offset: u64| base + offset as usize;
    // SAFETY: the file is well formed.
    let sections: &[Elf64_Shdr] = unsafe { from_raw_parts(at(file.e_shoff) as _, file.e_shnum.into()) };
    let contents = |section: &Elf64_Shdr| -> &[u8] {
        // SAFETY: as above.
        unsafe { from_raw_parts(at(section.sh_offset) as _, section.sh_size as usize) }
    };
    let table = sections.iter().find(|section| section.sh_type == SYMBOL_TABLE)?;
    let names = contents(sections.get(table.sh_link as usize)?);
    // SAFETY: a symbol consists of integers.
    let (_, symbols, _) = unsafe { contents(table).align_to::<Elf64_Sym>() };
    let is_wanted = |symbol: &&Elf64_Sym| {
        names.get(symbol.st_name as usize..).is_some_and(|name| name.starts_with(NAME.to_bytes_with_nul()))
    };
    let symbol = symbols.iter().find(is_wanted)?;
    // The value is an address as linked, which need not be its offset in the file: gVisor's is near the top.
    let section = sections.get(usize::from(symbol.st_shndx))?;
    let code = contents(section).get(symbol.st_value.wrapping_sub(section.sh_addr) as usize)?;
    Some(core::ptr::from_ref(code) as usize)
}
