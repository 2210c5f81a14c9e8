//! Asks the kernel to check Arm's memory tags.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::auxiliary::auxiliary;
use super::call::call;
use super::link;
use crate::sys::arch::tags;

pub(super) const PROT_MTE: i32 = 0x20;
pub(super) const SA_EXPOSE_TAGBITS: i32 = 0x800;
pub(super) const SEGV_MTEAERR: i32 = 8;
pub(super) const SEGV_MTESERR: i32 = 9;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Turns the checks on for this thread and all that it starts, or says why not. Memory that is mapped or
/// opened from then on has tags, all of them zero.
pub(crate) fn turn_on(is_precise: bool) -> Result<(), &'static str> {
    const HWCAP2_MTE: usize = 1 << 18;
    const PR_SET_TAGGED_ADDR_CTRL: usize = 55;
    const IN_SYSTEM_CALLS: usize = 1;
    const SYNCHRONOUS: usize = 2;
    const ASYNCHRONOUS: usize = 4;
    if !tags::EXIST || auxiliary(libc::AT_HWCAP2) & HWCAP2_MTE == 0 {
        return Err("this CPU or its kernel has no memory tags");
    }
    if !link::is_single_threaded() {
        return Err("other threads may be running already, and would not take tagged pointers");
    }
    let mode = IN_SYSTEM_CALLS | if is_precise { SYNCHRONOUS } else { ASYNCHRONOUS };
    // SAFETY: no memory has tags yet, so nothing starts to fault.
    unsafe { call(libc::SYS_prctl, [PR_SET_TAGGED_ADDR_CTRL, mode, 0, 0, 0]) }
        .map_err(|_| "the kernel refuses it")?;
    IS_ON.store(true, Relaxed);
    Ok(())
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    tags::EXIST && IS_ON.load(Relaxed)
}
