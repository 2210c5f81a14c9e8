//! `ravelin options`.

use std::ffi::OsStr;
use std::io::{self, Write};

use crate::arguments::Choices;
use crate::failure::Failure;
use crate::preload::Preload;
use crate::run::vet;

/// For a `program`, any warning makes the exit status 1, so that a script can check a configuration file.
pub fn options(choices: &Choices, program: Option<&OsStr>) -> Result<i32, Failure> {
    let mut preload = Preload::new(choices, &[])?;
    if let Some(name) = program {
        // A file can be checked on a machine that does not have the program.
        let path = vet::find(name).unwrap_or(name.into());
        preload.stand_in_for(&path, vet::examine(&path).ok().map(|program| program.path).as_deref());
        if let Some(privilege) = vet::privilege(&path) {
            writeln!(io::stderr(), "ravelin: note: it {privilege}, so the environment does not count")?;
            preload.ignore_environment();
        }
    }
    let in_force = preload.try_out()?;
    for warning in &in_force.warnings {
        writeln!(io::stderr(), "ravelin: {warning}")?;
    }
    io::stdout().write_all(in_force.table.as_bytes())?;
    Ok((program.is_some() && !in_force.warnings.is_empty()).into())
}
