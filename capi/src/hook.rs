//! `ravelin_set_violation_hook`.

use core::ffi::{c_char, c_void};
use core::mem::transmute;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

/// `struct ravelin_report`. New fields go at its end.
#[repr(C)]
struct Report {
    size: usize,
    bug: *const c_char,
    message: *const c_char,
    operation: *const c_char,
    block: *const c_void,
    block_size: usize,
}

type Hook = Option<unsafe extern "C" fn(*const Report)>;

/// A [`Hook`].
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

#[unsafe(no_mangle)]
extern "C" fn ravelin_set_violation_hook(hook: Hook) -> Hook {
    ravelin::set_violation_hook(Some(forward));
    // SAFETY: a `Hook` is one pointer, and the static holds nothing else.
    unsafe { transmute::<*mut (), Hook>(HOOK.swap(transmute::<Hook, *mut ()>(hook), AcqRel)) }
}

fn forward(report: &ravelin::Report<'_>) {
    // SAFETY: as above.
    let Some(hook) = (unsafe { transmute::<*mut (), Hook>(HOOK.load(Acquire)) }) else { return };
    let bug = terminated::<48>(report.bug);
    let message = terminated::<208>(report.message);
    let operation = terminated::<48>(report.operation);
    let block = report.block.clone().unwrap_or_default();
    let report = Report {
        size: size_of::<Report>(),
        bug: bug.as_ptr().cast(),
        message: message.as_ptr().cast(),
        operation: operation.as_ptr().cast(),
        block: block.start as *const c_void,
        block_size: block.len(),
    };
    // SAFETY: the program named this function for this purpose.
    unsafe { hook(&report) };
}

/// As much of `text` as fits before a NUL.
fn terminated<const LEN: usize>(text: &str) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    for (place, byte) in bytes[..LEN - 1].iter_mut().zip(text.bytes()) {
        *place = byte;
    }
    bytes
}
