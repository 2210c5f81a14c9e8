//! Shows the calls that were inlined into one frame, each on a line that fits a terminal.

use core::fmt::Write;
use std::string::String;

use crate::options::Escaped;

/// Whether `name` has its modules, unlike the bare one of a line table.
pub(super) fn is_path(name: &str) -> bool {
    name.split('<').next().is_some_and(|start| start.is_empty() || start.contains("::"))
}

/// Takes each function with its `FILE:LINE` or `:?`, innermost first. Leaves out type arguments and inlined code of `std`.
pub(super) fn describe(calls: &[(&str, &str)]) -> String {
    let mut text = String::new();
    for (index, &(name, place)) in calls.iter().enumerate() {
        if place.starts_with("/rustc/") && (index + 1 < calls.len() || !text.is_empty()) {
            continue;
        }
        let name = name.split(if is_path(name) { "::<" } else { "<" }).next().unwrap_or(name);
        let lead = if text.is_empty() { " " } else { "\n       inlined in " };
        let _ = write!(text, "{lead}{}", Escaped(name.as_bytes()));
        if !place.ends_with(":?") && !place.ends_with(":0") {
            let _ = write!(text, " at {}", Escaped(place.as_bytes()));
        }
    }
    text
}
