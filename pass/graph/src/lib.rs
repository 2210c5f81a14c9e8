//! The part of Ravelin's compiler pass that knows nothing of LLVM.
//!
//! Describe a program as a list of [`Function`]s. [`plan`] numbers its call paths, after chapter 3 of
//! Ruizhe Wang's thesis (SEMalloc), and says what to compute at each entry and each call.
#![forbid(unsafe_code)]

mod components;
mod context;
mod plan;
mod weights;

pub use components::on_a_cycle;
pub use context::{Arithmetic, Context, Gate, RECURSION_WINDOW, Step};
pub use plan::{Call, Callee, Function, FunctionPlan, Visibility, plan};
