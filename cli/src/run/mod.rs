//! `ravelin run`.

mod supervise;
pub mod vet;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::arguments::Request;
use crate::elf::Linkage;
use crate::failure::Failure;
use crate::preload::Preload;
use crate::sys::signals::Inherited;

pub fn run(request: &Request) -> Result<i32, Failure> {
    let inherited = Inherited::take();
    let path = vet::find(&request.program)?;
    let program = vet::examine(&path);
    let needed = program.as_ref().map_or(&[][..], |program| &program.linkage.needed);
    let mut preload = Preload::new(&request.choices, needed)?;
    preload.stand_in_for(&path, program.as_ref().ok().map(|program| &*program.path));
    // The program itself repeats the warnings that concern it.
    if preload.try_out()?.option("enabled") == "off" {
        let _ = writeln!(io::stderr(), "ravelin: warning: enabled=off leaves the program unprotected");
    }

    let library = Linkage::read(File::open(&preload.library)?).unwrap_or_default();
    if let Err(reason) = program.and_then(|program| program.accepts(&library)) {
        if !request.force {
            let name = request.program.display();
            return Err(Failure::refusal(format!(
                "refusing to run {name}: {reason}\n  --force runs it anyway"
            )));
        }
        let _ = writeln!(io::stderr(), "ravelin: warning: {reason}");
    }

    let mut command = Command::new(&path);
    command.arg0(&request.program).args(&request.arguments);
    preload.apply(&mut command);
    inherited.restore_in(&mut command);
    if request.exec {
        return Err(Failure::cannot_run(&path, &command.exec()));
    }
    supervise::supervise(command)
}
