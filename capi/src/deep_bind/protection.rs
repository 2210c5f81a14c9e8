//! The rights that the loader gives to the pages of a segment.

use core::ffi::c_int;

use libc::Elf64_Phdr;

/// `properties` is the library's `PT_GNU_PROPERTY` segment, or empty.
pub(super) fn of_segment(segment: &Elf64_Phdr, properties: &[u32]) -> c_int {
    const PROT_BTI: c_int = 0x10;
    let execute = libc::PROT_EXEC | if checks_branch_targets(properties) { PROT_BTI } else { 0 };
    let rights = [(libc::PF_W, libc::PROT_WRITE), (libc::PF_X, execute)];
    let granted = rights.into_iter().filter(|(flag, _)| segment.p_flags & flag != 0);
    granted.fold(libc::PROT_READ, |all, (_, right)| all | right)
}

/// Whether the CPU has Arm's branch target identification, and the library is marked for it.
fn checks_branch_targets(properties: &[u32]) -> bool {
    const HWCAP2_BTI: u64 = 1 << 17;
    const AARCH64_FEATURES: u32 = 0xc000_0000;
    const BTI: u32 = 1;
    // SAFETY: reads the auxiliary vector.
    if !cfg!(target_arch = "aarch64") || unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_BTI == 0 {
        return false;
    }
    // A note's header has four words. Each property is a type, a length, and data that is padded to 8 bytes.
    let mut rest = properties.get(4..).unwrap_or_default();
    while let [kind, len, data @ ..] = rest {
        if *kind == AARCH64_FEATURES {
            return data.first().is_some_and(|features| features & BTI != 0);
        }
        rest = data.get((*len as usize).div_ceil(8) * 2..).unwrap_or_default();
    }
    false
}
