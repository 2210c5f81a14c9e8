//! The symbols that all of Ravelin's C libraries export. Each library is a thin crate on top.
#![no_std]

mod fuzz;
mod hook;
mod runtime;
mod stats;

ravelin::export_malloc!();
