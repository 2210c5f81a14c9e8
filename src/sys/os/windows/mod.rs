//! Windows on x86-64. Nothing here uses the process's heap.

mod absent;
mod exit;
pub(crate) mod fault;
pub(crate) mod futex;
mod last_error;
pub(crate) mod link;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod process;
pub(crate) mod stack;
mod text;
pub(crate) mod thread;

pub(crate) use absent::{relay, stdio, substitute, tagging, tool, worker};

pub(crate) mod cores {
    use windows_sys::Win32::System::Threading::GetCurrentProcessorNumber;

    /// The core that this thread ran on a moment ago.
    pub(crate) fn current() -> Option<usize> {
        // SAFETY: the call has no preconditions.
        Some(unsafe { GetCurrentProcessorNumber() } as usize)
    }
}

pub(crate) mod clock {
    use windows_sys::Win32::System::SystemInformation::GetTickCount64;

    /// Milliseconds on a clock that never goes back.
    pub(crate) fn now_ms() -> Option<u64> {
        // SAFETY: the call has no preconditions.
        Some(unsafe { GetTickCount64() })
    }
}
