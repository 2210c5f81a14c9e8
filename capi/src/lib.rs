//! The symbols that all of Ravelin's C libraries export. Each library is a thin crate on top.
#![no_std]

mod configuration;
mod cxx;
#[cfg(target_env = "gnu")]
mod deep_bind;
#[cfg(target_env = "gnu")]
mod fork_order;
mod fuzz;
mod heap_profile;
mod hook;
mod in_force;
mod inspect;
mod jemalloc;
mod pool;
mod runtime;
mod stats;
mod typed;

ravelin::export_malloc!();

// Weak, because a program that links `libravelin.a` may define its own.
#[cfg(target_env = "gnu")]
cxx::operator!("popen", cxx::arch::jump!(), target = sym ravelin::raw::malloc::popen);
#[cfg(target_env = "gnu")]
cxx::export_matching!("pope[n]");
