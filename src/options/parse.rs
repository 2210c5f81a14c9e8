//! Reads option text as people type it.

use core::fmt::Write;

use super::table::ROWS;
use super::value::{Kind, Shown, nearest, scale_of};
use super::{Options, Profile};

/// Keeps a message to one short line, whatever was typed.
const LONGEST_ECHO: usize = 40;

impl Options {
    /// Applies each `name=value` in `text`. Each mistake changes nothing, and gets one line in `complaints`.
    pub(crate) fn parse(&mut self, text: &[u8], complaints: &mut dyn Write) {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        for mut rest in text.split(|&byte| byte == b'\n').flat_map(clauses) {
            while let Some((name, value)) = next_setting(&mut rest) {
                // A failure to print must not stop the other options from applying.
                let _ = self.apply(name, value, complaints);
            }
        }
    }

    fn apply(&mut self, name: &[u8], value: Option<&[u8]>, out: &mut dyn Write) -> core::fmt::Result {
        let (index, edits) = nearest(name, ROWS.iter().map(|row| row.name));
        let (Some(row), Some(given)) = (ROWS.get(index), self.given.get_mut(index)) else { return Ok(()) };
        if edits != 0 {
            write!(out, "ravelin: unknown option `{}`; ", echo(name))?;
            return match Kind::Profile.read(name) {
                Ok(profile) => writeln!(out, "did you mean `profile={}`?", Shown(Kind::Profile, profile)),
                Err(_) => writeln!(out, "did you mean `{}`?", row.name),
            };
        }
        let value = match (value, row.kind) {
            (None, Kind::Switch) => b"on",
            _ => value.unwrap_or_default(),
        };
        match row.kind.read(value) {
            _ if value.is_empty() => {
                writeln!(out, "ravelin: option `{}` needs a value: {}", row.name, row.kind)
            }
            Ok(value) => {
                *given = Some(value);
                Ok(())
            }
            Err(near) => {
                write!(
                    out,
                    "ravelin: bad value `{}` for option `{}`, which takes {}",
                    echo(value),
                    row.name,
                    row.kind
                )?;
                match near {
                    Some(near) => writeln!(out, "; did you mean `{}`?", Shown(row.kind, near)),
                    None => writeln!(out),
                }
            }
        }
    }

    pub(super) fn chosen_profile(&self) -> Profile {
        super::value::FromRaw::from_raw(self.given[0].unwrap_or(0))
    }
}

fn echo(text: &[u8]) -> impl core::fmt::Display {
    text.get(..LONGEST_ECHO).unwrap_or(text).escape_ascii()
}

/// Splits a line up to its comment. A comma before a digit stays, so that `1,000` is never taken for 1.
fn clauses(mut line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let code = take(&mut line, |&byte| byte != b'#');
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
    if next == b"%" || !next.is_empty() && scale_of(next).is_some() {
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
        || nearest(name, ["profile"].into_iter()).1 == 0 && Kind::Profile.read(next).is_ok();
    (!name.is_empty()).then(|| (name, (is_value && !next_is_assigned).then(|| take_value(rest))))
}
