//! Debugging tools that watch `malloc`. They would see no block of this heap, and so would find nothing wrong.

use core::arch::asm;

use super::{link, substitute};

/// The name of such a tool, if one watches the process, and whether [`substitute`] now leads to its allocator.
pub(crate) fn take_over() -> Option<(&'static str, bool)> {
    if let Some(functions) = link::sanitizer_allocator() {
        // SAFETY: they are in that order.
        return Some(("AddressSanitizer", unsafe { substitute::adopt(functions) }));
    }
    // Memcheck replaces glibc's functions where they are.
    is_under_memcheck().then(|| ("Memcheck", substitute::find()))
}

/// Makes a request that only Memcheck answers, so that Valgrind's profilers still see the real heap.
///
/// Valgrind knows a request by rotations that add up to none. On a real CPU they do nothing.
fn is_under_memcheck() -> bool {
    const GET_VALIDITY_BITS: usize = 0x4d43_0008;
    let (byte, mut bits, mut answer) = (0u8, 0u8, 0usize);
    let request = [GET_VALIDITY_BITS, &raw const byte as usize, &raw mut bits as usize, 1, 0, 0];
    // SAFETY: at most `bits` and the answer are written.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &request, inout("rdx") answer, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &request, inout("x3") answer, options(nostack));
    }
    answer == 1
}
