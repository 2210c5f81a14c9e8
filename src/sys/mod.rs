//! The only code that knows the kernel or the CPU.

mod call;
pub(crate) mod cpu;
pub(crate) mod frame;
pub(crate) mod futex;
pub(crate) mod guard;
pub(crate) mod link;
pub(crate) mod lock;
pub(crate) mod module;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod region;
pub(crate) mod sync;
pub(crate) mod thread;
