//! Tests on private heaps.

#[cfg(not(loom))]
mod homes;
#[cfg(not(loom))]
mod refusals;
mod sequences;
#[cfg(not(loom))]
mod threads;
