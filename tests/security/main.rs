//! Every defence, seen from outside: each heap bug has a process of its own.

mod c_bugs;
mod child;
mod options;
mod rust_bugs;
mod table;
