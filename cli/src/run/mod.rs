//! `ravelin run`.

pub mod supervise;
pub mod vet;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::arguments::Request;
use crate::elf::Linkage;
use crate::failure::Failure;
use crate::preload::{InForce, Preload};
use crate::sys::signals::Inherited;

pub fn run(request: &Request) -> Result<i32, Failure> {
    let launch = Launch::prepare(request)?;
    // The program itself repeats the warnings that concern it.
    if launch.in_force.option("enabled") == "off" {
        let _ = writeln!(io::stderr(), "ravelin: warning: enabled=off leaves the program unprotected");
    }
    let mut command = launch.command("");
    if request.exec {
        return Err(Failure::cannot_run(&launch.path, &command.exec()));
    }
    supervise::supervise(command, &request.as_command("debug", ""))
}

/// A program that has been found and vetted.
pub struct Launch<'a> {
    request: &'a Request,
    path: PathBuf,
    preload: Preload,
    inherited: Inherited,
    pub in_force: InForce,
}

impl<'a> Launch<'a> {
    pub fn prepare(request: &'a Request) -> Result<Self, Failure> {
        let inherited = Inherited::take();
        let path = vet::find(&request.program)?;
        let program = vet::examine(&path);
        let needed = program.as_ref().map_or(&[][..], |program| &program.linkage.needed);
        let mut preload = Preload::new(&request.choices, needed)?;
        preload.stand_in_for(&path, program.as_ref().ok().map(|program| &*program.path));
        let mut in_force = preload.try_out()?;
        let is_linked = program.as_ref().is_ok_and(|program| program.linkage.has_ravelin);
        in_force.is_certain = !is_linked;

        let library = Linkage::read(File::open(&preload.library)?).unwrap_or_default();
        match program.and_then(|program| program.accepts(&library)) {
            Ok(()) => {}
            Err(_) if is_linked => {
                let _ = writeln!(
                    io::stderr(),
                    "ravelin: note: it has Ravelin built in, so it gets the options but no library"
                );
                preload.pass_options_only();
            }
            Err(reason) if request.force => _ = writeln!(io::stderr(), "ravelin: warning: {reason}"),
            Err(reason) => {
                let name = request.program.display();
                return Err(Failure::refusal(format!(
                    "refusing to run {name}: {reason}\n  --force runs it anyway"
                )));
            }
        }
        Ok(Self { request, path, preload, inherited, in_force })
    }

    pub fn command(&self, more_options: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.request.program).args(&self.request.arguments);
        self.preload.apply(&mut command, more_options);
        self.inherited.restore_in(&mut command);
        command
    }
}
