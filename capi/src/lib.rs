//! The symbols that all of Ravelin's C libraries export. Each library is a thin crate on top.
#![no_std]

mod cxx;
mod inspect;
mod runtime;

ravelin::export_malloc!();
