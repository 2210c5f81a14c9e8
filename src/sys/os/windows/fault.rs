//! A vectored exception handler, which sees an access violation before the program's own handlers do.

use core::ffi::c_void;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use windows_sys::Win32::Foundation::EXCEPTION_ACCESS_VIOLATION;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
    RemoveVectoredExceptionHandler,
};

use super::last_error::Kept;
use crate::sys::arch::frame::Frame;
use crate::sys::os::{Fault, Judge};

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static HANDLE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

pub(crate) struct Handlers<J>(PhantomData<J>);

impl<J: Judge> Handlers<J> {
    pub(crate) fn were_installed() -> bool {
        IS_INSTALLED.load(Relaxed)
    }

    /// The system keeps a list of handlers, so no later one displaces this.
    pub(crate) fn step_in_front() {
        if !IS_INSTALLED.swap(true, Relaxed) {
            let _kept = Kept::new();
            // SAFETY: `step_aside` removes the handler before its code is unloaded.
            HANDLE.store(unsafe { AddVectoredExceptionHandler(1, Some(Self::handle)) }, Relaxed);
        }
    }

    pub(crate) fn step_aside() {
        let handle = HANDLE.swap(null_mut(), Relaxed);
        if !handle.is_null() {
            // SAFETY: the handle is this module's own, and is used once.
            unsafe { RemoveVectoredExceptionHandler(handle) };
        }
    }

    unsafe extern "system" fn handle(exception: *mut EXCEPTION_POINTERS) -> i32 {
        const WRITE: usize = 1;
        // SAFETY: the system filled both in.
        let (record, registers) = unsafe { (&*(*exception).ExceptionRecord, &*(*exception).ContextRecord) };
        let [access, address, ..] = record.ExceptionInformation;
        let frame =
            Frame { pc: registers.Rip as usize, sp: registers.Rsp as usize, fp: registers.Rbp as usize };
        let fault = Fault {
            address,
            is_write: Some(access == WRITE),
            is_wrong_tag: false,
            was_unchecked: false,
            frame,
        };
        let is_resolved = record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION && J::resolves(&fault);
        if is_resolved { EXCEPTION_CONTINUE_EXECUTION } else { EXCEPTION_CONTINUE_SEARCH }
    }
}

// Here no runtime minds an early handler, so the core need not tell start-up from the program's own code.

pub(crate) fn is_in_stack_query(_pc: usize) -> bool {
    false
}

pub(crate) fn entry_point() -> usize {
    entry_point as *const () as usize
}
