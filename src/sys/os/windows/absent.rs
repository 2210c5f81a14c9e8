//! What only Linux has. Each twin fails or does nothing, and the core says so where that matters.

pub(crate) mod relay {
    pub(crate) fn find() {}

    pub(crate) fn send(_report: &[u8], _is_on_stderr: bool) {}
}

pub(crate) mod stdio {
    use crate::sys::os::Stage;

    pub(crate) fn hold_list(_: Stage) {}

    pub(crate) fn with_list<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}

pub(crate) mod substitute {
    pub(crate) fn find() -> bool {
        false
    }

    pub(crate) fn allocate(_size: usize, _align: usize, _is_zeroed: bool) -> *mut u8 {
        core::ptr::null_mut()
    }

    pub(crate) unsafe fn reallocate(_block: usize, _size: usize) -> *mut u8 {
        core::ptr::null_mut()
    }

    pub(crate) unsafe fn free(_block: usize) {}
}

pub(crate) mod tagging {
    pub(crate) fn turn_on(_is_precise: bool) -> Result<(), &'static str> {
        Err("this system has no memory tags")
    }

    pub(crate) fn is_on() -> bool {
        false
    }
}

pub(crate) mod tool {
    pub(crate) fn take_over() -> Option<(&'static str, bool)> {
        None
    }
}

pub(crate) mod worker {
    pub(crate) fn is_possible() -> bool {
        true
    }

    pub(crate) fn is_in_the_way(_pc: usize) -> bool {
        false
    }

    pub(crate) fn start(_work: fn()) -> bool {
        false
    }

    pub(crate) fn rest(_milliseconds: u64) -> bool {
        false
    }

    pub(crate) fn time_used_ms() -> u64 {
        0
    }

    pub(crate) fn stop() {}
}
