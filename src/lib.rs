//! A hardened memory allocator.
#![no_std]

#[allow(dead_code)]
mod sys;
#[allow(dead_code)]
mod unwind;

#[cfg(fuzzing)]
pub use unwind::fuzz_tables;
