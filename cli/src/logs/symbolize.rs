//! `ravelin symbolize`: copies a log, and adds a name to each frame.

use std::io::{self, Write};
use std::path::Path;

use super::each_line;
use super::report::{Frame, STACKS, split_json};
use super::symbols::Symbols;
use crate::arguments::Logs;
use crate::failure::Failure;

pub fn symbolize(logs: &Logs) -> Result<i32, Failure> {
    let (mut symbols, mut out) = (Symbols::with_debug_files(&logs.debug_folders)?, io::stdout().lock());
    each_line(logs.files.first().map_or(Path::new("-"), |file| file), |line| {
        let (bytes, ending) = line.split_at(line.trim_ascii_end().len());
        let text = String::from_utf8_lossy(bytes);
        if let Some((prefix, mut json)) = split_json(&text) {
            for (key, _) in STACKS {
                // Asking for a key that is missing would add it.
                for index in 0..json[key].members().len() {
                    if let Some(frame) = Frame::of_json(&json[key][index]) {
                        json[key][index]["name"] = symbols.describe_with(&frame, ", ").into();
                    }
                }
            }
            write!(out, "{prefix}{}", json.dump())?;
        } else {
            out.write_all(bytes)?;
            if let Some((_, frame)) = Frame::of_line(&text) {
                write!(out, " {}", symbols.describe(&frame))?;
            }
        }
        out.write_all(ending)
    })?;
    out.flush()?;
    Ok(0)
}
