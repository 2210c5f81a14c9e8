//! What to run next, to get from a report to the instruction that is at fault.

use core::fmt;

/// The settings that tell more than a report does.
#[derive(Clone, Copy)]
pub(crate) struct NextStep {
    pub(crate) goal: Goal,
    /// Nothing if no one setting suits the bug, so that several must be tried.
    pub(crate) options: Option<&'static str>,
    /// The process would ignore them.
    pub(crate) is_locked: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Access,
    Origin,
}

/// The words hold nothing that JSON must escape.
impl fmt::Display for NextStep {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.goal {
            Goal::Access => "to stop at the access",
            Goal::Origin => "to see where the block came from",
        })?;
        out.write_str(if self.is_locked { ", once `locked` is off: " } else { ": " })?;
        match (self.goal, self.options) {
            (_, None) => out.write_str("ravelin debug -- PROGRAM"),
            (Goal::Access, Some(options)) if cfg!(target_os = "linux") => {
                write!(out, "ravelin debug -- PROGRAM, or RAVELIN_OPTIONS={options}")
            }
            (_, Some(options)) => write!(out, "RAVELIN_OPTIONS={options}"),
        }
    }
}
