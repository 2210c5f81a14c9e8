//! A hardened memory allocator.
#![no_std]
