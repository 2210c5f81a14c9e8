//! The symbols that all of Ravelin's C libraries export. Each library is a thin crate on top.
#![no_std]

mod runtime;

ravelin::export_malloc!();
