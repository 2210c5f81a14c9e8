//! The one path by which a heap bug becomes a report. It allocates nothing but for [`names`], and prints no secret and no
//! user data.

mod access;
#[cfg(fuzzing)]
mod addr2line;
mod buffer;
#[cfg(any(fuzzing, feature = "std"))]
mod calls;
mod finding;
mod json;
mod log;
#[cfg(all(feature = "std", not(fuzzing)))]
mod named_stacks;
mod names;
mod neighbour;
mod next_step;
pub(crate) mod operation;
pub(crate) mod repeats;
mod stderr;
mod text;
mod touch;
mod violation;

pub(crate) use access::Access;
pub use access::Direction;
pub(crate) use buffer::Buffer;
pub(crate) use finding::{Finding, Noticed, Stack, own_library};
pub(crate) use log::{Unwritable, open_log, publish};
#[cfg(all(feature = "std", not(fuzzing)))]
pub(crate) use named_stacks::publish_names;
pub(crate) use names::is_naming;
pub(crate) use neighbour::Neighbour;
pub(crate) use next_step::NextStep;
pub(crate) use stderr::Stderr;
pub(crate) use touch::{Target, Touch};
pub(crate) use violation::{Failure, Violation};
