//! The options in force, as the text that would set them again.

use core::fmt;

use super::Settings;
use super::table::{Index, ROWS, defaults};
use super::value::Shown;

/// The profile, this seed, and each other option that is not the profile's default. The log is left out, so that a
/// replay's report comes to the terminal.
pub(crate) struct Replay<'a>(pub(crate) &'a Settings, pub(crate) u64);

impl fmt::Display for Replay<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(settings, seed) = *self;
        let (values, usual) = (settings.values(), defaults(settings.profile));
        write!(
            out,
            "profile={},seed={seed}",
            Shown(ROWS[Index::profile as usize].kind, settings.profile as u64)
        )?;
        for (index, row) in ROWS.iter().enumerate() {
            if values[index] != usual[index] && index != Index::seed as usize {
                write!(out, ",{}={}", row.name, Shown(row.kind, values[index]))?;
            }
        }
        Ok(())
    }
}
