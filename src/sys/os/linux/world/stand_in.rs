//! A thread with descriptors of its own, for a process that has used up its share. A client can bring that about.

use core::arch::asm;

use crate::sys::os::linux::descriptor::Descriptor;

/// Runs `work` in a new thread on this one's stack, while this one waits. Returns whether the system allowed that.
///
/// The thread has a copy of the table of descriptors, in which a few are closed.
pub(super) fn run(mut work: &mut dyn FnMut()) -> bool {
    extern "C" fn start(work: &mut &mut dyn FnMut()) {
        for number in 0..4 {
            Descriptor(number).close();
        }
        work();
    }
    const FLAGS: i32 =
        libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FS | libc::CLONE_SIGHAND | libc::CLONE_THREAD;
    let result: isize;
    // SAFETY: the kernel holds this thread until the other has exited, which uses only the stack below this frame.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r12", "call {start}",
            "mov eax, {exit}", "xor edi, edi", "syscall", "2:",
            start = sym start, exit = const libc::SYS_exit, inlateout("rax") libc::SYS_clone => result,
            in("rdi") FLAGS as usize, in("rsi") 0usize, in("r12") &raw mut work, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", "cbnz x0, 2f", "mov x0, x20", "bl {start}", "mov x8, {exit}", "mov x0, 0", "svc 0", "2:",
            start = sym start, exit = const libc::SYS_exit, in("x8") libc::SYS_clone,
            inlateout("x0") FLAGS as isize => result, in("x1") 0usize, in("x20") &raw mut work, clobber_abi("C"));
    }
    result > 0
}
