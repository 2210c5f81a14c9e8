//! What `new` does when its first attempt gives null: the new-handler loop, or the program's own operator.
//!
//! No exception may pass through Rust. So the loop is a few instructions in [`super::arch`]: it asks
//! [`advance`] what to call next, and makes that call itself.
//!
//! Jumping to the C++ runtime's own `new` would be shorter. But that retries with `malloc` and a rounded
//! size, so a block won by the new-handler would have the wrong kind and size at its `delete`.

use core::mem::transmute;

use super::runtime::Runtime;
use super::{ALIGNED, ARRAY, NOTHROW, STAND_IN, any_replaced, new_in_force};
use crate::in_force;

/// The stack frame of the loop, which knows this layout.
#[repr(C)]
pub(crate) struct Frame {
    arguments: [usize; 4],
    attempt: extern "C" fn(usize, usize, usize, usize) -> *mut u8,
    form: usize,
    caller: usize,
    /// Starts as zero. Once set, the result of the last call is the operator's.
    finished: usize,
    result: usize,
    /// The arguments of the next call.
    next: [usize; 3],
}

const _: () = assert!(size_of::<Frame>() == 96);

/// Returns the function to call next, or zero once `result` is final.
pub(super) extern "C" fn advance(frame: &mut Frame) -> usize {
    if frame.finished != 0 {
        return 0;
    }
    debug_assert!(frame.form <= ARRAY | ALIGNED | NOTHROW | STAND_IN);
    let [size, align, third, fourth] = frame.arguments;
    let runtime = Runtime::seen_from(frame.caller);
    if !any_replaced() {
        frame.result = (frame.attempt)(size, align, third, fourth) as usize;
    } else if let Some(form) = simpler(frame.form) {
        if frame.form & NOTHROW != 0 {
            runtime.prepare_to_catch();
        }
        (frame.finished, frame.next) = (1, [size, align, 0]);
        return new_in_force(form);
    } else {
        frame.result = from_c(size, (frame.form & ALIGNED != 0).then_some(align)) as usize;
    }
    if frame.result != 0 {
        return 0;
    }
    match (runtime.new_handler(), frame.form & NOTHROW != 0) {
        (0, true) => 0,
        (0, false) => {
            let throw;
            (throw, frame.next) = runtime.bad_alloc();
            throw
        }
        (handler, catches) => {
            if catches {
                runtime.prepare_to_catch();
            }
            handler
        }
    }
}

/// Asks the C function in force, with a size that any `malloc` or `aligned_alloc` must serve.
fn from_c(size: usize, align: Option<usize>) -> *mut u8 {
    let size = size.max(1);
    // SAFETY: these functions take any arguments.
    unsafe {
        match align {
            None => in_force::malloc(size),
            Some(align) => {
                in_force::aligned_alloc(align, size.checked_next_multiple_of(align).unwrap_or(usize::MAX))
            }
        }
    }
}

/// The form that `form` calls by default, or nothing for the two that call `malloc`.
///
/// `std::nothrow_t` is empty, so a form that takes one by reference never looks at it.
fn simpler(form: usize) -> Option<usize> {
    [STAND_IN, NOTHROW, ARRAY].into_iter().find(|flag| form & flag != 0).map(|flag| form & !flag)
}

/// Ends an exception that a nothrow form caught.
///
/// # Safety
/// The unwinder gave `exception` to the landing pad.
pub(super) unsafe extern "C" fn discard(frame: &Frame, exception: usize) {
    if let Some((begin, end)) = Runtime::seen_from(frame.caller).catch_functions() {
        // SAFETY: these are `__cxa_begin_catch` and `__cxa_end_catch`, and the unwinder gave `exception`.
        unsafe {
            transmute::<usize, extern "C" fn(usize) -> usize>(begin)(exception);
            transmute::<usize, extern "C" fn()>(end)();
        }
    }
}

/// The exception table of a function that starts at label 2, and lands at 4 whatever is thrown from 3 on.
macro_rules! catch_all {
    () => {
        concat!(
            ".pushsection .gcc_except_table.ravelin,\"a\",@progbits\n",
            ".balign 4\n",
            ".Lravelin_catch_all:\n",
            // No base for landing pads; types as 32-bit relative addresses; call sites as 32-bit offsets.
            ".byte 0xff, 0x9b; .uleb128 7f - 6f\n",
            "6: .byte 0x03, 13\n",
            ".4byte 3b - 2b, 4b - 3b, 4b - 2b; .byte 1\n",
            // One action, whose type is null: `catch (...)`.
            ".byte 1, 0\n",
            ".balign 4; .4byte 0\n",
            "7: .popsection\n",
        )
    };
}
pub(super) use catch_all;
