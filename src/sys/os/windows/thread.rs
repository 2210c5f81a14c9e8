//! One word of storage for each thread, and a call when the thread exits.

use core::arch::asm;
use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use windows_sys::Win32::System::Threading::{
    GetCurrentThreadId, TLS_OUT_OF_INDEXES, TlsAlloc, TlsFree, TlsGetValue, TlsSetValue,
};

use super::last_error::Kept;
use super::{exit, link};

/// Offsets in the thread's environment block, as `winternl.h` and `winnt.h` declare it.
pub(super) const STACK_BASE: usize = 0x08;
pub(super) const STACK_LIMIT: usize = 0x10;
const OWN_ADDRESS: usize = 0x30;
const SLOTS: usize = 0x1480;
const SLOT_COUNT: u32 = 64;

static SLOT: AtomicU32 = AtomicU32::new(TLS_OUT_OF_INDEXES);
/// Zero, or the function that [`on_exit`] named.
static ON_EXIT: AtomicUsize = AtomicUsize::new(0);

link::on_loader_call!(link::THREAD_DETACH, run_exit_handler);
link::on_loader_call!(link::PROCESS_DETACH, give_slot_back);

/// # Safety
/// `offset` is that of a word in the thread's environment block.
#[inline(always)]
pub(super) unsafe fn environment_word(offset: usize) -> usize {
    debug_assert!(
        offset.is_multiple_of(size_of::<usize>())
            && offset < SLOTS + SLOT_COUNT as usize * size_of::<usize>()
    );
    let word;
    // SAFETY: the block is this thread's own, and the caller vouches for the offset.
    unsafe {
        asm!("mov {}, gs:[{}]", lateout(reg) word, in(reg) offset, options(nostack, readonly, preserves_flags))
    };
    word
}

/// The system's number for this thread.
pub(crate) fn id() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentThreadId() as usize }
}

/// Never zero, and distinct among live threads.
#[inline(always)]
pub(crate) fn identity() -> usize {
    // SAFETY: the offset is in the block.
    unsafe { environment_word(OWN_ADDRESS) }
}

/// Names the function to call when a thread whose word is not zero exits. Call this once.
pub(crate) fn on_exit(handler: extern "C" fn(*mut c_void)) {
    let _kept = Kept::new();
    ON_EXIT.store(handler as usize, Release);
    // SAFETY: the call has no preconditions.
    SLOT.store(unsafe { TlsAlloc() }, Release);
}

extern "C" fn run_exit_handler() {
    // SAFETY: see `ON_EXIT`.
    let handler =
        unsafe { core::mem::transmute::<usize, Option<extern "C" fn(*mut c_void)>>(ON_EXIT.load(Acquire)) };
    if let Some(handler) = handler.filter(|_| get() != 0) {
        handler(core::ptr::null_mut());
    }
    exit::forget_thread();
}

/// A process has about a thousand slots, so a library that is loaded again and again must not keep one each time.
fn give_slot_back() {
    if !exit::is_under_way() {
        let _kept = Kept::new();
        // SAFETY: the slot is this module's own, or no slot at all. No other thread runs a library that is being
        // unloaded, and this one does without the word from now on.
        unsafe { TlsFree(SLOT.swap(TLS_OUT_OF_INDEXES, Relaxed)) };
    }
}

/// The loader makes no calls into a library that it has unloaded.
pub(crate) fn stop_watching_exits() {}

/// Returns whether the handler will be called for this thread.
pub(crate) fn watch_exit(_nonzero: usize) -> bool {
    get() != 0
}

/// The word of an exiting thread.
pub(crate) fn word_at_exit(_value: *mut c_void) -> usize {
    get()
}

/// This thread's word, which starts as zero.
#[inline(always)]
pub(crate) fn get() -> usize {
    match SLOT.load(Relaxed) {
        // SAFETY: the first slots are in the block itself.
        slot @ ..SLOT_COUNT => unsafe { environment_word(SLOTS + slot as usize * size_of::<usize>()) },
        slot => get_by_call(slot),
    }
}

#[cold]
fn get_by_call(slot: u32) -> usize {
    let _kept = Kept::new();
    // SAFETY: the slot is this module's own, or no slot at all, which gives zero.
    unsafe { TlsGetValue(slot) as usize }
}

pub(crate) fn set(value: usize) {
    if get() == 0 && SLOT.load(Relaxed) != TLS_OUT_OF_INDEXES {
        exit::note_thread();
    }
    let _kept = Kept::new();
    // SAFETY: the slot is this module's own, or no slot at all, which fails.
    unsafe { TlsSetValue(SLOT.load(Relaxed), value as *const c_void) };
}
