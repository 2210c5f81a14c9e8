//! Writes the samples in gperftools' text format, which `pprof` reads.

use core::cell::Cell;
use core::ffi::CStr;
use core::fmt::{self, Write};

use super::samples;
use super::samples::{Sample, Samples};
use crate::report::{Buffer, Stderr, Unwritable, own_library};
use crate::sys::os::log::NewFile;
use crate::sys::os::{module, process};

/// Returns false, having written nothing, if sampling is off. `out` may allocate.
pub(crate) fn write_profile(out: &mut dyn Write) -> Result<bool, fmt::Error> {
    let Some(samples) = samples() else { return Ok(false) };
    let weights = samples.live().map(|sample| weight(samples, &sample));
    let (blocks, bytes) = weights.fold((0, 0), |sum, weight| (sum.0 + weight.0, sum.1 + weight.1));
    writeln!(out, "heap profile: {blocks}: {bytes} [0: 0] @ heapprofile")?;
    let library = own_library();
    for sample in samples.live() {
        let (blocks, bytes) = weight(samples, &sample);
        write!(out, "{blocks}: {bytes} [0: 0] @")?;
        let stack = sample.stack.iter().take_while(|&&address| address != 0);
        for address in stack.skip_while(|address| library.contains(address)) {
            write!(out, " {address:#x}")?;
        }
        writeln!(out)?;
    }
    writeln!(out, "\nMAPPED_LIBRARIES:")?;
    module::write_mappings(out).map(|()| true)
}

/// The blocks and bytes that a sample stands for.
fn weight(samples: &Samples, sample: &Sample) -> (usize, usize) {
    let bytes = sample.size.max(samples.space.config.settings.heap_sample);
    ((bytes + sample.size / 2).checked_div(sample.size).unwrap_or(1), bytes)
}

/// Writes to `path`, or else to that of `heap_profile`. A failure is an `errno`: `EINVAL` without samples or a path.
pub fn write_profile_file(path: Option<&CStr>) -> Result<(), i32> {
    let option = &samples().ok_or(process::EINVAL)?.space.config.settings.heap_profile;
    let write = |path: &CStr| {
        let (file, outcome) = (NewFile::create(path)?, Cell::new(Ok(())));
        let _ = write_profile(&mut Buffer::new(&|text| {
            outcome.set(outcome.get().and_then(|()| file.write(text)))
        }));
        outcome.get()
    };
    match path {
        Some(path) => write(path),
        None if option.is("none") => Err(process::EINVAL),
        None => option.with_expanded(&write),
    }
}

pub(crate) fn write_at_exit() {
    if let Some(path) = samples().map(|samples| &samples.space.config.settings.heap_profile)
        && !path.is("none")
        && let Err(number) = write_profile_file(None)
    {
        let _ = writeln!(Stderr::new(), "ravelin: warning: {}", Unwritable("heap_profile", path, number));
    }
}
