//! What must hold for any option text. `fuzz/targets/options.rs` looks for a text that breaks it.

use std::format;
use std::string::String;

use super::table::{ROWS, Settings};
use super::value::Shown;
use super::{Options, Profile};

fn read(options: Options, text: &[u8]) -> (Settings, String) {
    let mut complaints = String::new();
    (options.overlay(text, &mut complaints), complaints)
}

/// Panics if the parser mishandles `text`.
pub fn fuzz_options(text: &[u8]) {
    let (settings, complaints) = read(Options::new(), text);
    for line in complaints.lines() {
        assert!(line.starts_with("ravelin: ") && line.len() < 400, "{line}");
        assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line:?} could drive a terminal");
    }

    let mut printed = String::new();
    for (row, value) in ROWS.iter().zip(settings.values()) {
        assert!(row.kind.allows(value), "{}={value}", row.name);
        printed += &format!("{}={},", row.name, Shown(row.kind, value));
    }
    // Reading every option back is slow, so only texts without a mistake pay for it.
    if complaints.is_empty() {
        let (again, complaints) = read(Options::new(), printed.as_bytes());
        assert_eq!((again.values(), complaints.as_str()), (settings.values(), ""));
    }

    let locked = Options::new().profile(Profile::Strict).locked(true);
    let (floor, result) = (locked.resolve().values(), read(locked, text).0.values());
    for (index, row) in ROWS.iter().enumerate() {
        assert!(
            (row.safer)(Profile::Strict).permits(floor[index], result[index]),
            "{} was weakened",
            row.name
        );
    }
}
