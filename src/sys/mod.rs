//! The only code that knows the kernel or the CPU.

pub(crate) mod arch;
pub(crate) mod guard;
pub(crate) mod lock;
pub(crate) mod os;
pub(crate) mod pages;
pub(crate) mod sync;

pub(crate) use arch::region;
