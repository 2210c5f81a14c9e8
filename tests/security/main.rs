//! Every defence, seen from outside: each heap bug has a process of its own.

mod c_bugs;
mod checked;
mod child;
mod cpp_bugs;
mod edges;
mod metadata;
mod odds;
mod options;
mod patterns;
mod placement;
mod promises;
mod reports;
mod reuse;
mod rust_bugs;
#[path = "../../examples/odds/survey.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod survey;
mod table;
