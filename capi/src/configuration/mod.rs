//! `/etc/ravelin.conf`: options for all programs, and then sections for some.
//!
//! The file can reach every process of a machine, so a mistake in it costs one line of warning and no more.

mod pattern;

use core::ffi::CStr;
use core::fmt::Write;

use ravelin::Options;
use ravelin::raw::library::{self, LONGEST_FILE, Unread};
use ravelin::raw::{Escaped, Origin};

const USUAL_PATH: &CStr = c"/etc/ravelin.conf";

/// Returns whether this is a shared library. A program that links the archive has chosen for itself.
fn configure(options: &mut Options, out: &mut dyn Write) -> bool {
    if !library::is_shared() {
        return false;
    }
    let chosen = library::trusted_variable(b"RAVELIN_CONFIG").filter(|path| !path.is_empty());
    // SAFETY: the value is the end of a C string in the environment.
    let path = chosen.map_or(USUAL_PATH, |path| unsafe { CStr::from_ptr(path.as_ptr().cast()) });
    debug_assert!(chosen.is_none_or(|chosen| chosen == path.to_bytes()));
    let (name, mut file) = (path.to_bytes(), |text: &mut [u8]| apply(options, path.to_bytes(), text, out));
    let why = match library::read_file(path, &mut file) {
        Ok(()) => return true,
        Err(Unread::Missing) if chosen.is_none() => return true,
        Err(why) => why,
    };
    let _ = write!(out, "ravelin: warning: {}: ignored, since ", Escaped(name));
    let _ = match why {
        Unread::Missing => writeln!(out, "there is no such file"),
        Unread::Failed(reason) => writeln!(out, "it cannot be read: {reason}"),
        Unread::NotRegular => writeln!(out, "it is not a regular file"),
        Unread::TooLong => writeln!(out, "it has {} KiB or more", LONGEST_FILE >> 10),
        Unread::Untrusted => writeln!(out, "this program is privileged, and not only root can write it"),
    };
    true
}

ravelin::define_library_hook!(configure);

fn apply(options: &mut Options, file: &[u8], text: &mut [u8], out: &mut dyn Write) {
    if text.contains(&0) {
        let _ = writeln!(out, "{}the file is ignored: save it as UTF-8, not UTF-16", Origin::Line(file, 1));
        return;
    }
    blank_hard_spaces(text);
    // `ravelin options` asks on behalf of another program, and wants to hear of every mistake.
    let stand_in = library::trusted_variable(b"RAVELIN_PROGRAM");
    let mut applies = true;
    for (number, line) in (1..).zip(lines(text)) {
        let origin = Origin::Line(file, number);
        match Line::of(line) {
            Line::Settings(settings) if applies => options.parse_line(settings, origin, out),
            Line::Settings(settings) if stand_in.is_some() => {
                Options::new().parse_line(settings, origin, out)
            }
            Line::Settings(_) => {}
            Line::Section(pattern) => {
                let is_named = |path: &[u8]| pattern::names(pattern, path);
                applies = match stand_in {
                    Some(paths) => paths.split(|&byte| byte == b'\n').any(is_named),
                    None => library::program_paths().into_iter().flatten().any(is_named),
                };
            }
            // What was meant for one program must not reach them all.
            Line::BrokenSection => {
                let wanted = "`[name]` or `[/path/glob]` on a line of its own";
                let _ = writeln!(out, "{origin}this section is skipped: it must start with {wanted}");
                applies = false;
            }
        }
    }
}

/// Text that is copied from a web page has no-break spaces. Between quotes or brackets they belong to a path.
fn blank_hard_spaces(mut text: &mut [u8]) {
    let mut closer = None;
    while let Some(first) = text.split_off_first_mut() {
        match (*first, text.first_mut(), closer) {
            (0xc2, Some(second @ 0xa0), None) => (*first, *second) = (b' ', b' '),
            (quote @ (b'"' | b'\''), _, None) => closer = Some(quote),
            (b'[', _, None) => closer = Some(b']'),
            (byte, ..) if Some(byte) == closer || b"\r\n".contains(&byte) => closer = None,
            _ => {}
        }
    }
}

/// Splits at each LF, CRLF or CR.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|&byte| byte == b'\n');
    lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

enum Line<'a> {
    Settings(&'a [u8]),
    Section(&'a [u8]),
    BrokenSection,
}

impl<'a> Line<'a> {
    fn of(line: &'a [u8]) -> Self {
        // Files that were joined have a mark in the middle too.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let Some(rest) = line.strip_prefix(b"[") else {
            let first_word = line.split(|byte| b" \t=#;".contains(byte)).next().unwrap_or_default();
            let is_broken = first_word.iter().any(|byte| b"[]".contains(byte));
            return if is_comment(line) {
                Self::Settings(b"")
            } else if is_broken {
                Self::BrokenSection
            } else {
                Self::Settings(line)
            };
        };
        let mut parts = rest.splitn(2, |&byte| byte == b']');
        match (parts.next().map(<[u8]>::trim_ascii), parts.next().map(<[u8]>::trim_ascii)) {
            (Some([b'"', name @ .., b'"'] | [b'\'', name @ .., b'\''] | name), Some(after))
                if pattern::is_valid(name) && is_comment(after) =>
            {
                Self::Section(name)
            }
            _ => Self::BrokenSection,
        }
    }
}

fn is_comment(text: &[u8]) -> bool {
    matches!(text, [] | [b'#' | b';', ..] | [b'/', b'/', ..])
}
