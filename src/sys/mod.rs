//! The only code that knows the kernel or the CPU.

pub(crate) mod frame;
pub(crate) mod module;
