//! The assembly of the C++ operators on aarch64.

use super::retry::{advance, catch_all, discard};

/// The address that a symbol is bound to, after an optional directive.
macro_rules! address_of {
    ($symbol:expr) => {
        address_of!("", $symbol)
    };
    ($directive:expr, $symbol:expr) => {{
        let address: usize;
        #[allow(unused_unsafe, reason = "some callers are in an unsafe block")]
        // SAFETY: reads the symbol's entry in the global offset table.
        unsafe {
            core::arch::asm!($directive, concat!("adrp {0}, :got:", $symbol), concat!("ldr {0}, [{0}, #:got_lo12:", $symbol, "]"),
                out(reg) address, options(nostack, pure, nomem, preserves_flags));
        }
        address
    }};
}
pub(crate) use address_of;

macro_rules! jump {
    () => {
        ".cfi_startproc\nb {target}\n.cfi_endproc"
    };
}
pub(crate) use jump;

/// Calls `chooser`, and jumps to the address that it returns. Both get the first three arguments.
#[cfg(target_env = "gnu")]
macro_rules! jump_to_result {
    () => {
        concat!(
            ".cfi_startproc\n",
            "stp x29, x30, [sp, #-48]!; .cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40\n",
            "mov x29, sp\n",
            "stp x0, x1, [sp, #16]; str x2, [sp, #32]\n",
            "bl {chooser}\n",
            // A branch through this register may land on the `bti c` that starts a function.
            "mov x16, x0\n",
            "ldp x0, x1, [sp, #16]; ldr x2, [sp, #32]\n",
            "ldp x29, x30, [sp], #48; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n",
            "br x16\n",
            ".cfi_endproc\n",
        )
    };
}
#[cfg(target_env = "gnu")]
pub(crate) use jump_to_result;

/// Calls `attempt`. If that gives null, jumps to `retry` with the arguments as they came.
macro_rules! new_entry {
    () => {
        concat!(
            ".cfi_startproc\n",
            "stp x29, x30, [sp, #-48]!; .cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40\n",
            "mov x29, sp\n",
            "stp x0, x1, [sp, #16]\n",
            ".if {words} > 2; stp x2, x3, [sp, #32]; .endif\n",
            "bl {attempt}\n",
            "ldp x6, x1, [sp, #16]\n",
            ".if {words} > 2; ldp x2, x3, [sp, #32]; .endif\n",
            "ldp x29, x30, [sp], #48; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n",
            "cbz x0, 2f\n",
            "ret\n",
            "2: mov x0, x6\n",
            "adrp x4, :got:{attempt}; ldr x4, [x4, #:got_lo12:{attempt}]\n",
            "mov x5, #{form}\n",
            "b {retry}\n",
            ".cfi_endproc\n",
        )
    };
}
pub(crate) use new_entry;

/// Builds a [`super::retry::Frame`] from four arguments, the attempt and the form, and runs the loop.
/// Unless `CATCHES` is zero, any exception ends it with null.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "only the one instance that catches defines the label")]
pub(crate) unsafe extern "C" fn retry<const CATCHES: usize>() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".if {catches}",
        ".cfi_personality 0x9b, ravelin_cxx_personality",
        ".cfi_lsda 0x1b, .Lravelin_catch_all",
        ".endif",
        "2:",
        "stp x29, x30, [sp, #-112]!; .cfi_def_cfa_offset 112; .cfi_offset x29, -112; .cfi_offset x30, -104",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]",
        "stp x30, xzr, [sp, #64]; stp xzr, xzr, [sp, #80]; stp xzr, xzr, [sp, #96]",
        "3:",
        "add x0, sp, #16; bl {advance}",
        "cbz x0, 5f",
        "mov x9, x0; ldp x0, x1, [sp, #88]; ldr x2, [sp, #104]",
        "blr x9",
        "str x0, [sp, #80]",
        "b 3b",
        "4:",
        "mov x1, x0; add x0, sp, #16; bl {discard}",
        "str xzr, [sp, #80]",
        "5: ldr x0, [sp, #80]",
        "ldp x29, x30, [sp], #112; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        ".if {catches}",
        catch_all!(),
        ".endif",
        catches = const CATCHES,
        advance = sym advance,
        discard = sym discard,
    )
}
