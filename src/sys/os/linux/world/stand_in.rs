//! A thread with descriptors of its own, for a process that has used up its share. A client can bring that about.

use core::arch::asm;

use crate::sys::os::linux::call::call;

/// Runs `work` in a new thread on this one's stack, while this one waits. Returns whether the system allowed that.
///
/// The thread has an empty table of descriptors. A copy would keep files open, and in `epoll` sets, that the program
/// has closed.
pub(super) fn run(work: &mut dyn FnMut()) -> bool {
    const CLOSE_RANGE_UNSHARE: usize = 2;
    let mut has_run = false;
    run_in_thread(&mut || {
        let all = [0, u32::MAX as usize, CLOSE_RANGE_UNSHARE];
        // SAFETY: the call touches no memory, and closes nothing unless this thread has got a table of its own.
        has_run = unsafe { call(libc::SYS_close_range, all) }.is_ok();
        if has_run {
            work();
        }
    });
    has_run
}

fn run_in_thread(mut work: &mut dyn FnMut()) {
    extern "C" fn start(work: &mut &mut dyn FnMut()) {
        work();
    }
    const FLAGS: i32 = libc::CLONE_VM
        | libc::CLONE_VFORK
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD;
    // SAFETY: the kernel holds this thread until the other has exited, which uses only the stack below this frame.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r12", "call {start}",
            "mov eax, {exit}", "xor edi, edi", "syscall", "2:",
            start = sym start, exit = const libc::SYS_exit, inlateout("rax") libc::SYS_clone => _,
            in("rdi") FLAGS as usize, in("rsi") 0usize, in("r12") &raw mut work, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", "cbnz x0, 2f", "mov x0, x20", "bl {start}", "mov x8, {exit}", "mov x0, 0", "svc 0", "2:",
            start = sym start, exit = const libc::SYS_exit, in("x8") libc::SYS_clone,
            inlateout("x0") FLAGS as isize => _, in("x1") 0usize, in("x20") &raw mut work, clobber_abi("C"));
    }
}
