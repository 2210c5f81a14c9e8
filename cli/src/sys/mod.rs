//! The only code of the command that calls libc directly.

pub mod files;
pub mod heap;
pub mod machine;
pub mod signals;
