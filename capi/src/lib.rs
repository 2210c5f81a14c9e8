//! The symbols that all of Ravelin's C libraries export. Each library is a thin crate on top.
#![no_std]

mod cxx;
mod fuzz;
mod hook;
mod inspect;
mod pool;
mod runtime;
mod stats;
mod typed;

ravelin::export_malloc!();
