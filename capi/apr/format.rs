//! `apr_pvsprintf`, which in APR writes straight into the pool's node without calling `apr_palloc`.

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use ravelin::raw::{self, Claim, Kind, Request};

use crate::libapr::{self, Arguments, Cursor, Pool};
use crate::{apr_palloc, out_of_memory};

const ON_STACK: usize = 512;

/// Text whose length is not yet known: on the stack, and in a block once it outgrows that.
#[repr(C)]
struct Draft {
    cursor: Cursor,
    start: *mut u8,
    block: *mut u8,
}

impl Draft {
    fn len(&self) -> usize {
        self.cursor.next.addr() - self.start.addr()
    }

    fn free_block(&mut self) {
        if !self.block.is_null() {
            // SAFETY: the block is the draft's alone, and its text has been copied.
            unsafe { raw::free(self.block, Claim::unsized_of(Kind::Malloc)) };
        }
    }
}

/// APR calls this when the draft is full.
unsafe extern "C" fn grow(cursor: *mut Cursor) -> c_int {
    // SAFETY: the cursor is the start of a draft.
    let draft = unsafe { &mut *cursor.cast::<Draft>() };
    debug_assert!(draft.start < draft.cursor.next && draft.cursor.next <= draft.cursor.end);
    let len = draft.len();
    let block = raw::allocate(Request::malloc(2 * len));
    if block.is_null() {
        return -1;
    }
    // SAFETY: both places have `len` bytes.
    unsafe { block.copy_from_nonoverlapping(draft.start, len) };
    draft.free_block();
    let cursor = Cursor { next: block.wrapping_add(len), end: block.wrapping_add(2 * len) };
    *draft = Draft { cursor, start: block, block };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn apr_pvsprintf(
    pool: *mut Pool,
    format: *const c_char,
    arguments: Arguments,
) -> *mut c_char {
    let mut buffer = MaybeUninit::<[u8; ON_STACK]>::uninit();
    let start = buffer.as_mut_ptr().cast::<u8>();
    let cursor = Cursor { next: start, end: start.wrapping_add(ON_STACK) };
    let mut draft = Draft { cursor, start, block: null_mut() };
    // SAFETY: the C caller answers for its arguments. The object has room for the text and a NUL.
    unsafe {
        if libapr::apr_vformatter()(grow, (&raw mut draft).cast(), format, arguments) == -1 {
            draft.free_block();
            return out_of_memory(pool).cast();
        }
        let text = apr_palloc(pool, draft.len() + 1).cast::<u8>();
        if !text.is_null() {
            text.copy_from_nonoverlapping(draft.start, draft.len());
            text.add(draft.len()).write(0);
        }
        draft.free_block();
        text.cast()
    }
}
