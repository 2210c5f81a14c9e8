//! `profile=fuzz`: a heap whose verdict on an input depends on that input alone.
//!
//! The other profiles choose slots, offsets and canaries from state that every earlier call has changed,
//! so an input that is caught once may pass when replayed. Here all blocks come from a [`Fuzz`] in which
//! nothing of the kind carries over:
//!
//! | what | rule |
//! | --- | --- |
//! | slot | the lowest free one, among slots that only inputs use |
//! | offset | fixed |
//! | paint around a block, and over it once freed | from the seed, the size, and the input's count of that size |
//! | reuse | none until the input ends, or has itself freed more than `quarantine` |
//! | which end of a block has the guard page, and whether freed blocks fault | from a hash of the input and the seed |
//! | memory cap | on what the input itself holds |

/// Keeps a function, and all that is inlined into it, out of the fuzzer's coverage.
///
/// `cargo fuzz` instruments every crate. That would trace each comparison of the allocator, and feed its
/// addresses to the mutator. Stable Rust has no attribute against it, but LLVM skips names like these.
macro_rules! uninstrumented {
    ($(#[$meta:meta])* $vis:vis fn $name:ident $($rest:tt)+) => {
        uninstrumented!(@ $name, $(#[$meta])* $vis fn $name $($rest)+);
    };
    (unsafe fn $name:ident $($rest:tt)+) => {
        uninstrumented!(@ $name, unsafe fn $name $($rest)+);
    };
    (@ $name:ident, $($function:tt)+) => {
        #[inline(never)]
        #[cfg_attr(fuzzing, unsafe(export_name = concat!(
            "__sanitizer_ravelin_", env!("CARGO_PKG_VERSION"), "_", stringify!($name)
        )))]
        $($function)+
    };
}

mod allocate;
mod chunk;
mod free_slots;
mod guard;
mod list;
mod lock;
mod period;
#[cfg(test)]
mod tests;

pub(crate) use allocate::Fuzz;
pub(crate) use guard::Guarding;
pub(crate) use period::Leftovers;
