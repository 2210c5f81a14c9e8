//! The seam between the core and the operating system.
//!
//! Each system is a folder that supplies the same modules, and the core names them as `sys::os::MODULE`:
//!
//! | module | supplies |
//! | --- | --- |
//! | `memory` | pages and guards: `address_space_end`; and `map`, `map_aligned` and `apply`, behind the methods in [`paging`] |
//! | `futex` | what locks sleep on: `wait`, `wake_one`, `yield_now`; and `is_readable` |
//! | `thread` | one word of TLS, a thread's identity, and a call when it exits |
//! | `clock`, `cores` | `now_ms`, and the number of the core that a thread runs on |
//! | `process` | entropy, the page size, the environment, standard error, `abort` |
//! | `link` | the options that the program has compiled in |
//! | `module`, `fault` | the file that an address belongs to, and a handler for faults |
//! | `stack` | a walk of the stack, if the system has one, and room for a report from that handler |
//! | `log` | standard error, files and sockets for reports and heap profiles |
//! | `tagging` | the switch for Arm's memory tags |
//! | `worker` | the thread of `background=on` |
//! | `substitute`, `library` | the system's allocator for `enabled=off`, and the configuration file |
//!
//! The core has no `cfg` on the system, and names nothing of `libc`. To add what only one system has:
//!
//! - Put the calls in a module of that system's folder, with plain Rust types in its signatures.
//! - Let each function say that it failed, by `None`, `false` or `Refused`. Other systems then supply a
//!   twin that always does, and the core's message for a refusal serves there too.
//! - If a whole mode depends on it, leave the mode out elsewhere, by `ravelin_without`.
//!
//! In unit tests [`mock`] stands in front of the real system, to count calls and to make them fail.

mod change;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(test)]
pub(crate) mod mock;
mod paging;
mod terms;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as native;
#[cfg(test)]
pub(crate) use mock::{clock, cores, futex, memory, process, thread};
pub(crate) use native::*;
pub(crate) use terms::{Fault, Judge, Stage, UnwindSegment};
#[cfg(windows)]
use windows as native;
