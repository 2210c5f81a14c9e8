//! Lets a wait that a stop has interrupted go on, where the program would otherwise get `EINTR`.
//!
//! The kernel remembers how much of a sleep or a `poll` is left, but forgets it when a handler returns. So the
//! handler leaves by a jump instead, to `restart_syscall`, as the kernel does for a signal without a handler.

use core::arch::{asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use libc::{
    REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, c_int, ucontext_t,
};

use super::call_note::CallNote;
use super::handler::SIGNAL;
use crate::sys::os::linux::call::{Errno, call};
use crate::sys::os::linux::futex::is_readable;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const MOVE_TO_EAX: u8 = 0xb8;
const RED_ZONE: i64 = 128;

/// Where a context points to its vector registers. musl's type has no name for that field.
const VECTORS: usize = offset_of!(ucontext_t, uc_mcontext.gregs) + size_of::<[i64; 23]>();

/// What [`jump_back`] has on the stack when it lets signals in: the mask, and then these registers.
const PUSHED: [c_int; 6] = [REG_RAX, REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_RIP];

static KERNEL_RESTARTS: AtomicBool = AtomicBool::new(false);

/// Finds out whether the system has `restart_syscall`. Emulators lack it.
pub(super) fn prepare() {
    let no_time = [0u64; 2];
    // SAFETY: the first call only reads the time, and leaves the second nothing to restart.
    let outcome = unsafe {
        call(libc::SYS_clock_nanosleep, [libc::CLOCK_MONOTONIC as usize, 0, no_time.as_ptr() as usize])
            .and_then(|_| call(libc::SYS_restart_syscall, []))
    };
    KERNEL_RESTARTS.store(outcome == Err(Errno(libc::EINTR)), Relaxed);
}

/// Returns only if there is nothing to resume.
///
/// # Safety
/// `context` is that of the running handler, whose frames have nothing to drop.
pub(super) unsafe fn interrupted_call(context: *mut ucontext_t, note: CallNote) {
    // SAFETY: passed on to the caller. libc's type is longer than the kernel's, so no reference spans it.
    let (registers, mask) = unsafe {
        (&mut (*context).uc_mcontext.gregs, (&raw const (*context).uc_sigmask).cast::<u64>().read())
    };
    let mut chosen = None;
    if registers[REG_RIP as usize] as usize == signals_come_in_at() {
        // The next stop came before the thread was back in its call.
        let stack = registers[REG_RSP as usize] as *const i64;
        for (index, register) in PUSHED.into_iter().enumerate() {
            // SAFETY: `jump_back` has pushed these words.
            registers[register as usize] = unsafe { stack.add(1 + index).read() };
        }
        chosen = Some(registers[REG_RAX as usize]);
        registers[REG_RSP as usize] += 8 * (1 + PUSHED.len() as i64) + RED_ZONE;
        registers[REG_RIP as usize] += SYSCALL.len() as i64;
        (registers[REG_RCX as usize], registers[REG_RAX as usize]) =
            (registers[REG_RIP as usize], -libc::EINTR as i64);
    }
    let Some(number) = chosen.or_else(|| call_to_go_on_with(registers, note)) else { return };
    // SAFETY: as above.
    let (stack_flags, features) = unsafe {
        ((*context).uc_stack.ss_flags, saved_features(context.byte_add(VECTORS).cast::<*const u64>().read()))
    };
    // Only `sigreturn` undoes `SS_AUTODISARM`, which is the sign bit. The program's own signal ends the wait.
    let is_plain = stack_flags >= 0 && !has_shadow_stack() && KERNEL_RESTARTS.load(Relaxed);
    // musl cancels threads by the stopping signal, so there a pending one may be the program's.
    let next_stop = if cfg!(target_env = "musl") { 0 } else { 1 << (SIGNAL - 1) };
    if let Some(features) = features.filter(|_| is_plain && pending() & !mask & !next_stop == 0) {
        registers[REG_RAX as usize] = number;
        registers[REG_RIP as usize] -= SYSCALL.len() as i64;
        // SAFETY: the context is that of a `syscall` instruction, which overwrites `rcx` and `r11` anyway.
        unsafe { jump_back(context, features) };
    }
}

/// The number of the call whose instruction ends at `end`, if the one before it loads that.
fn number_in_code(end: usize) -> Option<u32> {
    const LEN: usize = 5 + SYSCALL.len();
    (is_readable(end.wrapping_sub(LEN) & !3) && is_readable((end - 1) & !3)).then_some(())?;
    // SAFETY: the kernel has just read the first and the last word of it.
    let [opcode, a, b, c, d, e, f] = unsafe { ((end - LEN) as *const [u8; LEN]).read() };
    (opcode == MOVE_TO_EAX && [e, f] == SYSCALL).then_some(u32::from_le_bytes([a, b, c, d]))
}

fn call_to_go_on_with(registers: &[i64; 23], note: CallNote) -> Option<i64> {
    const NOTED: [c_int; 8] = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9, REG_RSP, REG_RIP];
    let register = |name: c_int| registers[name as usize];
    (register(REG_RAX) == -libc::EINTR as i64 && register(REG_RCX) == register(REG_RIP)).then_some(())?;
    let noted = || note.number_for(NOTED.map(|name| register(name) as usize));
    match i64::from(number_in_code(register(REG_RIP) as usize).or_else(noted)?) {
        number @ libc::SYS_clock_nanosleep if register(REG_RSI) as c_int & libc::TIMER_ABSTIME != 0 => {
            Some(number)
        }
        libc::SYS_clock_nanosleep
        | libc::SYS_nanosleep
        | libc::SYS_poll
        | libc::SYS_futex
        | libc::SYS_restart_syscall => Some(libc::SYS_restart_syscall),
        // These have written back the time that is left. One with a mask waits for signals, and must miss none.
        number @ (libc::SYS_select | libc::SYS_pause) => Some(number),
        number @ libc::SYS_pselect6 if register(REG_R9) == 0 => Some(number),
        number @ libc::SYS_ppoll if register(REG_R10) == 0 => Some(number),
        _ => None,
    }
}

/// The kinds of register that the kernel has saved by `xsave`, if it used that.
///
/// # Safety
/// `area` is that of a running handler.
unsafe fn saved_features(area: *const u64) -> Option<u64> {
    const MAGIC: u32 = 0x4650_5853;
    const SOFTWARE_WORDS: usize = 464 / 8;
    // SAFETY: the area has at least 512 bytes.
    unsafe {
        (!area.is_null() && *area.add(SOFTWARE_WORDS) as u32 == MAGIC).then(|| *area.add(SOFTWARE_WORDS + 1))
    }
}

/// The signals that wait for this thread.
fn pending() -> u64 {
    let mut set = 0u64;
    // SAFETY: the set has the kernel's size.
    let _ = unsafe { call(libc::SYS_rt_sigpending, [&raw mut set as usize, 8]) };
    set
}

fn has_shadow_stack() -> bool {
    let mut pointer = 0usize;
    // SAFETY: without a shadow stack the instruction does nothing.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer != 0
}

fn signals_come_in_at() -> usize {
    let address;
    // SAFETY: only takes an address.
    unsafe {
        asm!("lea {}, [rip + {}.unmasked]", out(reg) address, sym jump_back, options(pure, nomem, nostack))
    };
    address
}

/// Restores all registers but `rcx` and `r11`, then the signal mask, and goes where the context says.
///
/// # Safety
/// `context` is that of the running handler, with these `features`.
#[unsafe(naked)]
unsafe extern "C" fn jump_back(context: *const ucontext_t, features: u64) -> ! {
    naked_asm!(
        ".cfi_startproc",
        "mov eax, esi", "shr rsi, 32", "mov edx, esi",
        "mov rcx, [rdi + {vectors}]", "xrstor64 [rcx]",
        // The registers are in the order of `REG_R8` and its kin.
        "lea rcx, [rdi + {registers}]", "mov r11, [rdi + {mask}]",
        "mov r8, [rcx]", "mov r9, [rcx + 8]", "mov r12, [rcx + 32]", "mov r13, [rcx + 40]",
        "mov r14, [rcx + 48]", "mov r15, [rcx + 56]", "mov rbp, [rcx + 80]", "mov rbx, [rcx + 88]",
        // The pushes can overwrite only the vectors, which lie above the context.
        "mov rsp, [rcx + 120]", "sub rsp, {red_zone}",
        "push [rcx + 128]", "push [rcx + 16]", "push [rcx + 96]", "push [rcx + 72]", "push [rcx + 64]",
        "push [rcx + 104]", "push r11",
        ".cfi_def_cfa rsp, {red_zone} + 56", ".cfi_offset rip, -{red_zone} - 8",
        "mov eax, {set_mask}", "mov edi, {how}", "mov rsi, rsp", "xor edx, edx", "mov r10d, 8", "syscall",
        ".globl {this}.unmasked", ".hidden {this}.unmasked", "{this}.unmasked:",
        "mov rax, [rsp + 8]", "mov rdi, [rsp + 16]", "mov rsi, [rsp + 24]", "mov rdx, [rsp + 32]",
        "mov r10, [rsp + 40]", "mov rcx, [rsp + 48]", "add rsp, {red_zone} + 56",
        ".cfi_def_cfa rsp, 0", ".cfi_register rip, rcx",
        "jmp rcx",
        ".cfi_endproc",
        vectors = const VECTORS,
        registers = const offset_of!(ucontext_t, uc_mcontext.gregs),
        mask = const offset_of!(ucontext_t, uc_sigmask),
        red_zone = const RED_ZONE,
        set_mask = const libc::SYS_rt_sigprocmask,
        how = const libc::SIG_SETMASK,
        this = sym jump_back,
    );
}
