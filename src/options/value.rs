//! The values that an option can take, as people write them and as they are printed.

use core::fmt;

use super::number::{self, UNITS};
use super::{GuardPlace, LogFormat, Profile, Tagging};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
    pub(super) safer: fn(Profile) -> Safer,
}

/// Numbers carry their least and greatest value.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Switch,
    Profile,
    Format,
    Tagging,
    GuardPlace,
    Count(usize, usize),
    Percent(usize, usize),
    Size(usize, usize),
}

/// Which change of an option weakens no defence. One that trades a defence for another is not allowed.
#[derive(Clone, Copy)]
pub(super) enum Safer {
    Higher,
    Lower,
    Either,
    Unchanged,
}

impl Safer {
    pub(super) fn permits(self, from: u64, to: u64) -> bool {
        match self {
            Self::Higher => to >= from,
            Self::Lower => to <= from,
            Self::Either => true,
            Self::Unchanged => to == from,
        }
    }
}

/// Pairs of an off and an on.
const SWITCH_WORDS: [&str; 10] = ["off", "on", "false", "true", "no", "yes", "0", "1", "disabled", "enabled"];
const FORMATS: [&str; 2] = ["text", "json"];
const TAGGINGS: [&str; 3] = ["off", "async", "sync"];
const GUARD_PLACES: [&str; 4] = ["either", "after", "before", "tight"];

impl Kind {
    pub(super) const fn bounds(self) -> (u64, u64) {
        match self {
            Self::Switch | Self::Format => (0, 1),
            Self::Tagging => (0, 2),
            Self::GuardPlace => (0, 3),
            Self::Profile => (0, Profile::NAMES.len() as u64 - 1),
            Self::Count(least, most) | Self::Percent(least, most) | Self::Size(least, most) => {
                (least as u64, most as u64)
            }
        }
    }

    pub(super) const fn allows(self, value: u64) -> bool {
        self.bounds().0 <= value && value <= self.bounds().1
    }

    /// The value that `text` means, or else the nearest valid one, if any is near.
    pub(super) fn read(self, text: &[u8]) -> Result<u64, Option<u64>> {
        let word = |words: &[&str], period: u64| match nearest(text, words.iter().copied()) {
            (index, 0) => Ok(index as u64 % period),
            (index, edits) => Err(is_near(text, edits).then_some(index as u64 % period)),
        };
        match self {
            Self::Switch => word(&SWITCH_WORDS, 2),
            Self::Tagging => word(&TAGGINGS, u64::MAX),
            Self::GuardPlace => word(&GUARD_PLACES, u64::MAX),
            Self::Format => word(&FORMATS, u64::MAX),
            Self::Profile => word(&Profile::NAMES, u64::MAX),
            _ => {
                let number = self.read_number(text).ok_or(None)?;
                let (least, most) = self.bounds();
                let valid = number.max(least.into()).min(most.into());
                if valid == number { Ok(valid as u64) } else { Err(Some(valid as u64)) }
            }
        }
    }

    fn read_number(self, text: &[u8]) -> Option<i128> {
        match self {
            Self::Percent(..) => number::read(text, |unit| matches!(unit, b"%" | b"").then_some(1)),
            _ => number::read(text, number::scale_of_unit),
        }
    }
}

/// The index of the word nearest to `text`, and the edits between them. Case and `-` for `_` are free.
pub(super) fn nearest<'a>(text: &[u8], words: impl Iterator<Item = &'a str>) -> (usize, usize) {
    words.map(|word| edits(text, word)).enumerate().min_by_key(|&(_, edits)| edits).unwrap_or((0, usize::MAX))
}

/// Whether a word that is so many edits from `text` may be what was meant.
pub(super) fn is_near(text: &[u8], edits: usize) -> bool {
    edits <= (text.len() / 2).min(2).max(text.len() / 4)
}

fn edits(text: &[u8], word: &str) -> usize {
    const LONGEST_WORD: usize = 32;
    let mut row: [usize; LONGEST_WORD] = core::array::from_fn(|index| index + 1);
    let mut last = word.len();
    for (done, typed) in text.iter().enumerate() {
        let typed = if *typed == b'-' { b'_' } else { typed.to_ascii_lowercase() };
        let mut diagonal = done;
        last = done + 1;
        for (above, wanted) in row.iter_mut().zip(word.bytes()) {
            last = (diagonal + usize::from(typed != wanted)).min(last + 1).min(*above + 1);
            diagonal = core::mem::replace(above, last);
        }
    }
    last
}

/// A value, written the way the parser reads it.
pub(super) struct Shown(pub(super) Kind, pub(super) u64);

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(kind, value) = *self;
        let word = |words: &[&'static str]| words.get(value as usize).copied().unwrap_or_default();
        match kind {
            Kind::Switch => out.write_str(word(&SWITCH_WORDS)),
            Kind::Tagging => out.write_str(word(&TAGGINGS)),
            Kind::GuardPlace => out.write_str(word(&GUARD_PLACES)),
            Kind::Format => out.write_str(word(&FORMATS)),
            Kind::Profile => out.write_str(word(&Profile::NAMES)),
            Kind::Size(..) => Size(value).fmt(out),
            Kind::Percent(..) => write!(out, "{value}%"),
            _ => write!(out, "{value}"),
        }
    }
}

/// Bytes, in the greatest unit that divides them.
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { self.0.trailing_zeros() as usize / 10 };
        write!(out, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

/// The valid values.
impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (least, most) = self.bounds();
        match self {
            Self::Switch => out.write_str("on or off"),
            Self::Tagging => out.write_str("off, async, or sync"),
            Self::Format => out.write_str("text or json"),
            Self::Profile | Self::GuardPlace => {
                (least..most).try_for_each(|value| write!(out, "{}, ", Shown(*self, value)))?;
                write!(out, "or {}", Shown(*self, most))
            }
            _ => write!(out, "{} to {}", Shown(*self, least), Shown(*self, most)),
        }
    }
}

pub(super) trait FromRaw {
    fn from_raw(raw: u64) -> Self;
}

impl FromRaw for bool {
    fn from_raw(raw: u64) -> Self {
        raw != 0
    }
}

impl FromRaw for u64 {
    fn from_raw(raw: u64) -> Self {
        raw
    }
}

impl FromRaw for usize {
    fn from_raw(raw: u64) -> Self {
        raw as usize
    }
}

impl FromRaw for Profile {
    fn from_raw(raw: u64) -> Self {
        Self::ALL.get(raw as usize).copied().unwrap_or(Self::Default)
    }
}

impl FromRaw for LogFormat {
    fn from_raw(raw: u64) -> Self {
        if raw == 0 { Self::Text } else { Self::Json }
    }
}

impl FromRaw for GuardPlace {
    fn from_raw(raw: u64) -> Self {
        [Self::Either, Self::After, Self::Before, Self::Tight]
            .get(raw as usize)
            .copied()
            .unwrap_or(Self::Either)
    }
}

impl FromRaw for Tagging {
    fn from_raw(raw: u64) -> Self {
        [Self::Off, Self::Async, Self::Sync].get(raw as usize).copied().unwrap_or(Self::Off)
    }
}
