//! glibc's tuning and statistics calls. They read running totals, so each takes constant time.

use core::ffi::{c_int, c_void};
use core::fmt::Write;

use crate::global;
use crate::heap::Heap;
use crate::stats::Totals;
use crate::sys::os::log;
use crate::sys::os::process::EINVAL;
use crate::sys::os::stdio::Stream;
use crate::sys::os::substitute::{self, Function};

/// `struct mallinfo` with `c_int`, and `struct mallinfo2` with `usize`.
#[repr(C)]
#[derive(Default)]
pub struct Info<T> {
    arena: T,
    /// Counts of glibc's kinds of chunk, which have no like here.
    chunks: [T; 6],
    uordblks: T,
    fordblks: T,
    keepcost: T,
}

/// Under `enabled=off`, what glibc's function returns.
///
/// # Safety
/// As for [`substitute::call`].
pub(super) unsafe fn if_disabled<R>(function: Function, first: usize, second: usize) -> Option<R> {
    // SAFETY: passed on to the caller.
    if global::is_disabled() { unsafe { substitute::call(function, first, second) } } else { None }
}

pub fn mallinfo2() -> Info<usize> {
    // SAFETY: the function takes nothing, and returns this struct.
    if let Some(info) = unsafe { if_disabled(Function::Mallinfo2, 0, 0) } {
        return info;
    }
    let Totals { held, idle, .. } = global::started().map(Heap::totals).unwrap_or_default();
    Info { arena: held + idle, chunks: [0; 6], uordblks: held, fordblks: idle, keepcost: idle }
}

/// The fields wrap, as glibc's do.
pub fn mallinfo() -> Info<c_int> {
    // SAFETY: the function takes nothing, and returns this struct.
    if let Some(info) = unsafe { if_disabled(Function::Mallinfo, 0, 0) } {
        return info;
    }
    let Info { arena, uordblks, fordblks, keepcost, .. } = mallinfo2();
    let [arena, uordblks, fordblks, keepcost] =
        [arena, uordblks, fordblks, keepcost].map(|bytes| bytes as c_int);
    Info { arena, chunks: [0; 6], uordblks, fordblks, keepcost }
}

/// Accepts and ignores every parameter, as glibc does with those that it does not know.
pub fn mallopt(parameter: c_int, value: c_int) -> c_int {
    // SAFETY: any arguments are sound.
    unsafe { if_disabled(Function::Mallopt, parameter as usize, value as usize) }.unwrap_or(1)
}

pub fn malloc_stats() {
    // SAFETY: the function takes and returns nothing.
    if let Some(()) = unsafe { if_disabled(Function::MallocStats, 0, 0) } {
        return;
    }
    // SAFETY: glibc's function asks the same of the program's `stderr`.
    let (Info { arena, uordblks, .. }, mut out) = (mallinfo2(), unsafe { Stream::new(log::stderr_stream()) });
    for title in ["Arena 0", "Total (incl. mmap)"] {
        let _ = writeln!(out, "{title}:\nsystem bytes     = {arena:10}\nin use bytes     = {uordblks:10}");
    }
    let _ = writeln!(out, "max mmap regions = {0:10}\nmax mmap bytes   = {0:10}", 0);
}

/// The totals of glibc's document, with no heap listed.
pub unsafe fn malloc_info(options: c_int, file: *mut c_void) -> c_int {
    // SAFETY: passed on to the caller.
    if let Some(status) = unsafe { if_disabled(Function::MallocInfo, options as usize, file as usize) } {
        return status;
    }
    if options != 0 {
        return EINVAL;
    }
    let Info { arena, fordblks, .. } = mallinfo2();
    let (peak, mapped) = global::started().map_or((0, 0), |heap| (heap.totals().peak, heap.space.mapped()));
    let _ = write!(
        // SAFETY: passed on to the caller.
        unsafe { Stream::new(file) },
        r#"<malloc version="1">
<total type="fast" count="0" size="0"/>
<total type="rest" count="0" size="{fordblks}"/>
<total type="mmap" count="0" size="0"/>
<system type="current" size="{arena}"/>
<system type="max" size="{}"/>
<aspace type="total" size="{mapped}"/>
<aspace type="mprotect" size="{mapped}"/>
</malloc>
"#,
        peak.max(arena)
    );
    0
}
