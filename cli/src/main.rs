//! The `ravelin` command. It does not run on Ravelin itself: it preloads the library into others.
// Rust's own start-up ignores SIGPIPE and reopens closed standard streams, and programs would inherit that.
#![no_main]

mod arguments;
mod check;
mod debug;
mod elf;
mod failure;
mod logs;
mod options;
mod preload;
mod profile;
mod run;
mod status;
mod sys;

use std::ffi::c_int;
use std::io::{self, Write};

use arguments::Action;
use failure::Failure;

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    act().unwrap_or_else(|failure| {
        let _ = writeln!(io::stderr(), "ravelin: {}", failure.message);
        failure.status
    })
}

fn act() -> Result<c_int, Failure> {
    match arguments::parse()? {
        Action::Help => print(include_str!("help.txt")),
        Action::Version => print(concat!("ravelin ", env!("CARGO_PKG_VERSION"), "\n")),
        Action::Run(request) => run::run(&request),
        Action::Debug(request) => debug::debug(&request),
        Action::Check(choices) => check::check(&choices),
        Action::Options(choices, program) => options::options(&choices, program.as_deref()),
        Action::Status(processes) => status::status(&processes),
        Action::Profile(request) => profile::profile(&request),
        Action::Summary(logs) => logs::summary(&logs),
        Action::Symbolize(logs) => logs::symbolize(&logs),
        Action::Probe(name) => check::probe(&name),
    }
}

fn print(text: &str) -> Result<c_int, Failure> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}
