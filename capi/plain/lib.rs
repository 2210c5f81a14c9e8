//! `libravelin.so` and `libravelin.a`: the allocator, and nothing else.
#![no_std]

extern crate ravelin_capi;
