//! What the lock and the slots' words are built on. Tests under `--cfg loom` put a model in its place.

#[cfg(all(test, loom))]
mod model;

#[cfg(all(test, loom))]
pub(crate) use model::*;
#[cfg(not(all(test, loom)))]
pub(crate) use {
    super::os::futex::{wait, wake_one},
    super::os::thread::identity,
    core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize},
};
