//! The only code that knows the kernel or the CPU.

pub(crate) mod alias;
mod call;
pub(crate) mod cpu;
pub(crate) mod fault;
pub(crate) mod frame;
pub(crate) mod futex;
pub(crate) mod guard;
pub(crate) mod link;
pub(crate) mod lock;
pub(crate) mod module;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod procfs;
pub(crate) mod region;
pub(crate) mod relay;
mod signal;
pub(crate) mod stdio;
pub(crate) mod sync;
pub(crate) mod thread;
pub(crate) mod world;
