//! What this kernel and this CPU offer the allocator.

use std::ptr;

const MADV_GUARD_INSTALL: i32 = 102;

pub fn page_size() -> usize {
    // SAFETY: touches no memory.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn has_guard_markers(in_shared_memory: bool) -> bool {
    let sharing = if in_shared_memory { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
    let (len, flags) = (page_size(), sharing | libc::MAP_ANONYMOUS);
    // SAFETY: asks for a new mapping.
    let page = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    // SAFETY: the page is this function's own.
    let accepts = |advice| unsafe { libc::madvise(page, len, advice) } == 0;
    // Emulators accept advice that they ignore. A real marker cannot be populated.
    page != libc::MAP_FAILED && accepts(MADV_GUARD_INSTALL) && !accepts(libc::MADV_POPULATE_READ)
}

/// The bits of entropy in a region's address, if the system follows hints for the place of a mapping.
///
/// Regions start at a multiple of 64 KiB, in one half of the addresses below the stack.
pub fn region_entropy() -> Option<u32> {
    // SAFETY: touches no memory.
    let on_stack = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    let end = on_stack.clamp(1 << 32, 1 << 47).next_power_of_two();
    let (hint, flags) = (end / 16 * 7, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: asks for a new mapping, whose address is only a hint.
    let page = unsafe { libc::mmap(hint as *mut _, page_size(), libc::PROT_NONE, flags, -1, 0) };
    (page as usize == hint).then(|| (end / 2 / (64 << 10)).ilog2())
}

pub fn has_getrandom() -> bool {
    let mut byte = 0u8;
    // SAFETY: the buffer is as long as stated.
    unsafe { libc::syscall(libc::SYS_getrandom, &raw mut byte, 1usize, libc::GRND_NONBLOCK) == 1 }
}

pub fn has_huge_pages() -> bool {
    std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
        .is_ok_and(|modes| !modes.contains("[never]"))
}

#[cfg(target_arch = "x86_64")]
pub fn has_fast_instructions() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("aes") && has!("avx2") && has!("bmi1") && has!("bmi2")
}

#[cfg(target_arch = "aarch64")]
pub fn has_fast_instructions() -> bool {
    std::arch::is_aarch64_feature_detected!("aes")
}
