//! Reads option text as people type it.

use core::fmt::{self, Write};

use super::Options;
use super::number::scale_of_unit;
use super::path::{Escaped, HEAP_PROFILE, PATH_ROWS, Path, ends_bare_path};
use super::table::ROWS;
use super::value::{Kind, Shown, is_near, nearest};

/// Keeps a message to one short line, whatever was typed.
const LONGEST_ECHO: usize = 40;

/// Where a setting was written, which starts a message about it.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// In the environment, or in the program.
    Text,
    /// In this file, on this line.
    Line(&'a [u8], usize),
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => out.write_str("ravelin: "),
            Self::Line(file, number) => write!(out, "ravelin: warning: {}:{number}: ", Escaped(file)),
        }
    }
}

impl Options {
    /// Applies each `name=value` in `text`. Each mistake changes nothing, and gets one line in `complaints`.
    pub(crate) fn parse(&mut self, text: &[u8], complaints: &mut dyn Write) {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        for line in text.split(|&byte| byte == b'\n') {
            self.parse_line(line, Origin::Text, complaints);
        }
    }

    #[doc(hidden)]
    pub fn parse_line(&mut self, mut line: &[u8], origin: Origin<'_>, complaints: &mut dyn Write) {
        loop {
            let (plain, path) = take_up_to_path(&mut line, origin);
            for mut rest in clauses(plain) {
                while let Some((name, value)) = next_setting(&mut rest) {
                    // A failure to print must not stop the other options from applying.
                    let _ = self.apply(name, value, origin, complaints);
                }
            }
            let Some(index) = path else { return };
            let _ = self.apply_path(index, take_path(&mut line), origin, complaints);
        }
    }

    fn apply_path(
        &mut self,
        index: usize,
        value: &[u8],
        origin: Origin<'_>,
        out: &mut dyn Write,
    ) -> fmt::Result {
        let (Some(row), Some(place)) = (PATH_ROWS.get(index), self.paths.get_mut(index)) else {
            return Ok(());
        };
        let (name, is_from_file) = (row.name, matches!(origin, Origin::Line(..)));
        let is_switch = Kind::Switch.read(value);
        let (word, edits) = if index == HEAP_PROFILE && is_switch == Ok(0) {
            (0, 0)
        } else {
            nearest(value, row.words.iter().copied())
        };
        let word = row.words.get(word).copied().unwrap_or_default();
        let is_plain_word = !value.iter().any(|byte| b"/.\\".contains(byte));
        let problem = match Path::new(if edits == 0 { word.as_bytes() } else { value }) {
            _ if value.is_empty() => return writeln!(out, "{origin}option `{name}` needs a value: {row}"),
            Some(path) if edits == 0 => {
                *place = Path { is_from_file, ..path };
                return Ok(());
            }
            None => " of up to 250 bytes",
            // Each program would put the file in its own folder.
            Some(_) if is_from_file && !value.starts_with(b"/") => " that starts with /",
            Some(_) if is_plain_word && (is_near(value, edits) || is_switch.is_ok()) => " such as ./name",
            Some(path) => {
                *place = Path { is_from_file, ..path };
                place.make_absolute();
                return Ok(());
            }
        };
        write!(out, "{origin}bad value `{}` for option `{name}`, which takes {row}{problem}", echo(value))?;
        if is_near(value, edits) { writeln!(out, "; did you mean `{word}`?") } else { writeln!(out) }
    }

    fn apply(
        &mut self,
        name: &[u8],
        value: Option<&[u8]>,
        origin: Origin<'_>,
        out: &mut dyn Write,
    ) -> fmt::Result {
        let (index, edits) = nearest(name, ROWS.iter().map(|row| row.name));
        let (Some(row), Some(given)) = (ROWS.get(index), self.given.get_mut(index)) else { return Ok(()) };
        if edits != 0 {
            write!(out, "{origin}unknown option `{}`", echo(name))?;
            return suggest(name, out);
        }
        let value = match (value, row.kind) {
            (None, Kind::Switch) => b"on",
            _ => value.unwrap_or_default(),
        };
        match row.kind.read(value) {
            _ if value.is_empty() => {
                writeln!(out, "{origin}option `{}` needs a value: {}", row.name, row.kind)
            }
            Ok(value) => {
                *given = Some(value);
                Ok(())
            }
            Err(near) => {
                write!(
                    out,
                    "{origin}bad value `{}` for option `{}`, which takes {}",
                    echo(value),
                    row.name,
                    row.kind
                )?;
                match near {
                    Some(near) => writeln!(out, "; did you mean `{}`?", Shown(row.kind, near)),
                    None if matches!(row.kind, Kind::Size(..)) => writeln!(out, ", as in `64m` or `1.5g`"),
                    None => writeln!(out),
                }
            }
        }
    }
}

/// Ends the message about an unknown option.
fn suggest(name: &[u8], out: &mut dyn Write) -> fmt::Result {
    let names = || ROWS.iter().map(|row| row.name).chain(PATH_ROWS.iter().map(|row| row.name));
    let (index, edits) = nearest(name, names());
    if let Ok(profile) = Kind::Profile.read(name) {
        writeln!(out, "; did you mean `profile={}`?", Shown(Kind::Profile, profile))
    } else if let Ok(format) = Kind::Format.read(name) {
        writeln!(out, "; did you mean `log_format={}`?", Shown(Kind::Format, format))
    } else if name.eq_ignore_ascii_case(b"syslog") {
        writeln!(out, "; did you mean `log=syslog`?")
    } else if let Some(near) = names().nth(index).filter(|_| is_near(name, edits)) {
        writeln!(out, "; did you mean `{near}`?")
    } else {
        writeln!(out, "; `ravelin options` lists them all")
    }
}

fn echo(text: &[u8]) -> impl core::fmt::Display {
    text.get(..LONGEST_ECHO).unwrap_or(text).escape_ascii()
}

/// Takes the text up to a comment or to the name of an option that is a path, and then that name.
fn take_up_to_path<'a>(line: &mut &'a [u8], origin: Origin<'_>) -> (&'a [u8], Option<usize>) {
    let whole = *line;
    loop {
        let gap = take(line, |byte| ends_bare_path(byte) && *byte != b'#');
        let before = whole.get(..whole.len() - line.len()).unwrap_or_default();
        let word = take(line, |byte| !ends_bare_path(byte));
        let name = take(&mut &*word, |&byte| byte != b'=');
        let is_name = |text| nearest(text, ROWS.iter().map(|row| row.name)).1 == 0;
        if let (index, 0) = nearest(name, PATH_ROWS.iter().map(|row| row.name)) {
            *line = whole.get(before.len() + name.len()..).unwrap_or_default();
            if !starts_comment(gap, origin) || line.trim_ascii_start().starts_with(b"=") {
                return (before, Some(index));
            }
        }
        let is_setting =
            || is_name(name) && (name.len() < word.len() || line.trim_ascii_start().starts_with(b"="));
        if word.is_empty() || starts_comment(gap, origin) && !is_setting() {
            return (before, None);
        }
    }
}

/// As in other files with sections, a semicolon after a space may start a comment.
fn starts_comment(gap: &[u8], origin: Origin<'_>) -> bool {
    matches!(origin, Origin::Line(..))
        && gap.windows(2).any(|pair| pair[0].is_ascii_whitespace() && pair[1] == b';')
}

/// Takes what follows the name of an option that is a path. Quotes protect any separator.
fn take_path<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let gap = take(rest, |byte| byte.is_ascii_whitespace() || b"=:".contains(byte));
    if let Some((quote @ (b'"' | b'\''), inside)) = rest.split_first() {
        *rest = inside;
        return take(rest, |byte| byte != quote && *byte != b'\r');
    }
    let mut ahead = *rest;
    let path = take(&mut ahead, |byte| !ends_bare_path(byte));
    // In `log= abort=off` the value is missing.
    if gap.last().is_some_and(u8::is_ascii_whitespace) && path.contains(&b'=') && !path.contains(&b'/') {
        return b"";
    }
    *rest = ahead;
    path
}

/// A comma before a digit stays, so that `1,000` is never taken for 1.
fn clauses(code: &[u8]) -> impl Iterator<Item = &[u8]> {
    let clauses = code.chunk_by(|&byte, next| byte != b';' && (byte != b',' || next.is_ascii_digit()));
    clauses.map(|clause| clause.strip_suffix(b",").or(clause.strip_suffix(b";")).unwrap_or(clause))
}

fn is_blank(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b":\"'".contains(byte)
}

/// Takes from the front of `rest` the bytes that satisfy `wanted`.
fn take<'a>(rest: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let count = rest.iter().take_while(|byte| wanted(byte)).count();
    rest.split_off(..count).unwrap_or_default()
}

/// Takes a word, and the `=` after it if there is one.
fn take_name<'a>(rest: &mut &'a [u8]) -> (&'a [u8], bool) {
    take(rest, is_blank);
    let name = take(rest, |byte| !is_blank(byte) && *byte != b'=');
    let mut ahead = *rest;
    take(&mut ahead, is_blank);
    let is_assigned = !take(&mut ahead, |&byte| byte == b'=').is_empty();
    if is_assigned {
        *rest = ahead;
    }
    (name, is_assigned)
}

/// Takes a word, and the unit after it if there is one.
fn take_value<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    take(rest, is_blank);
    let from_value = *rest;
    take(rest, |byte| !is_blank(byte));
    let mut ahead = *rest;
    let (next, _) = take_name(&mut ahead);
    if next == b"%" || !next.is_empty() && scale_of_unit(next).is_some() {
        *rest = ahead;
    }
    from_value.get(..from_value.len() - rest.len()).unwrap_or_default()
}

/// Takes one `name`, `name = value` or `name value`. Spaces alone may separate it from the next.
fn next_setting<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    let (name, is_assigned) = take_name(rest);
    let is_apart = rest.first().is_some_and(is_blank);
    let (next, next_is_assigned) = take_name(&mut &**rest);
    if is_assigned {
        return Some((name, Some(if is_apart && next_is_assigned { b"" } else { take_value(rest) })));
    }
    let is_value = next.first().is_some_and(u8::is_ascii_digit)
        || Kind::Switch.read(next).is_ok()
        || nearest(name, ["profile"].into_iter()).1 == 0 && Kind::Profile.read(next).is_ok()
        || nearest(name, ["log_format"].into_iter()).1 == 0 && Kind::Format.read(next).is_ok();
    (!name.is_empty()).then(|| (name, (is_value && !next_is_assigned).then(|| take_value(rest))))
}
