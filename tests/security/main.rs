//! Every defence, seen from outside: each heap bug has a process of its own.

mod c_bugs;
mod checked;
mod child;
mod cpp_bugs;
mod options;
mod reports;
mod rust_bugs;
mod table;
