//! The assembly of the C++ operators on x86-64.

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
            core::arch::asm!($directive, concat!("mov {}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address, options(nostack, pure, nomem, preserves_flags));
        }
        address
    }};
}
pub(crate) use address_of;

macro_rules! jump {
    () => {
        ".cfi_startproc\njmp {target}\n.cfi_endproc"
    };
}
pub(crate) use jump;

/// Calls `chooser`, and jumps to the address that it returns. Both get the first three arguments.
#[cfg(target_env = "gnu")]
macro_rules! jump_to_result {
    () => {
        concat!(
            ".cfi_startproc\n",
            "push rdi; .cfi_def_cfa_offset 16\n",
            "push rsi; .cfi_def_cfa_offset 24\n",
            "push rdx; .cfi_def_cfa_offset 32\n",
            "call {chooser}\n",
            "pop rdx; .cfi_def_cfa_offset 24\n",
            "pop rsi; .cfi_def_cfa_offset 16\n",
            "pop rdi; .cfi_def_cfa_offset 8\n",
            "jmp rax\n",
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
            "sub rsp, 40; .cfi_def_cfa_offset 48\n",
            "mov [rsp], rdi\n",
            ".if {words} > 1; mov [rsp + 8], rsi; .endif\n",
            ".if {words} > 2; mov [rsp + 16], rdx; mov [rsp + 24], rcx; .endif\n",
            "call {attempt}\n",
            "test rax, rax; jz 2f\n",
            "add rsp, 40; .cfi_def_cfa_offset 8\n",
            "ret\n",
            "2: .cfi_def_cfa_offset 48\n",
            "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]\n",
            "add rsp, 40; .cfi_def_cfa_offset 8\n",
            "mov r8, qword ptr [rip + {attempt}@GOTPCREL]\n",
            "mov r9d, {form}\n",
            "jmp {retry}\n",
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
        "mov rax, [rsp]",
        "sub rsp, 104; .cfi_def_cfa_offset 112",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], rax",
        "xorps xmm0, xmm0; movups [rsp + 56], xmm0; movups [rsp + 72], xmm0; movups [rsp + 88], xmm0",
        "3:",
        "mov rdi, rsp; call {advance}",
        "test rax, rax; jz 5f",
        "mov rdi, [rsp + 72]; mov rsi, [rsp + 80]; mov rdx, [rsp + 88]",
        "call rax",
        "mov [rsp + 64], rax",
        "jmp 3b",
        "4:",
        "mov rdi, rsp; mov rsi, rax; call {discard}",
        "mov qword ptr [rsp + 64], 0",
        "5: mov rax, [rsp + 64]",
        "add rsp, 104; .cfi_def_cfa_offset 8",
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
