//! Linux, by raw system calls wherever a preloaded library could wrap libc's functions.

pub(crate) mod alias;
mod auxiliary;
mod call;
pub(crate) mod clock;
pub(crate) mod cores;
mod descriptor;
pub(crate) mod environment;
pub(crate) mod fault;
pub(crate) mod futex;
pub(crate) mod fuzzer;
mod glibc;
#[allow(missing_docs, reason = "public through `raw` only")]
pub(crate) mod library;
pub(crate) mod link;
mod loaded;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod process;
pub(crate) mod procfs;
pub(crate) mod relay;
pub(crate) mod signal;
pub(crate) mod stack;
pub(crate) mod stdio;
pub(crate) mod substitute;
#[allow(missing_docs, reason = "public through `raw` only")]
mod symbols;
pub(crate) mod tagging;
pub(crate) mod thread;
pub(crate) mod tool;
pub(crate) mod worker;
pub(crate) mod world;
