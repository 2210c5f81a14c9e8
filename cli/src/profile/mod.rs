//! `ravelin profile`: where a process holds its memory, by function.

mod legacy;
mod live;
mod pprof;
mod protobuf;
mod samples;
mod table;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::arguments::{ProfileRequest, Subject};
use crate::failure::Failure;
use crate::logs::symbols::Symbols;
use samples::Holding;

pub fn profile(request: &ProfileRequest) -> Result<i32, Failure> {
    let mut symbols = Symbols::with_debug_files(&request.debug_folders)?;
    let holdings = match &request.subject {
        Subject::Process(pid) => live::read(*pid)?.named(&mut symbols),
        Subject::File(path) => read_file(path, &mut symbols)?,
    };
    if let Some(path) = &request.save {
        let unwritable = |error| Failure::own(format!("cannot write {}: {error}", path.display()));
        fs::write(path, pprof::write(&holdings)).map_err(unwritable)?;
    }
    io::stdout().write_all(table::of(&holdings).as_bytes())?;
    Ok(0)
}

fn read_file(path: &Path, symbols: &mut Symbols) -> Result<Vec<Holding>, Failure> {
    let name = path.display();
    let bytes = fs::read(path).map_err(|error| Failure::own(format!("cannot read {name}: {error}")))?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        Err(Failure::own(format!("{name} is compressed: unpack it with zcat")))
    } else if bytes.starts_with(legacy::START.as_bytes()) {
        let samples = legacy::read(&String::from_utf8_lossy(&bytes));
        let samples = samples.map_err(|reason| Failure::own(format!("{name} is damaged: {reason}")))?;
        let written = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        for file in samples.files().into_iter().filter(|file| written(file.as_ref()) > written(path)) {
            writeln!(
                io::stderr(),
                "ravelin: warning: {file} is newer than the profile, so its names may be wrong"
            )?;
        }
        Ok(samples.named(symbols))
    } else {
        pprof::read(&bytes)
            .ok_or_else(|| Failure::own(format!("{name} is no heap profile of Ravelin's, or is damaged")))
    }
}
