//! What to run next, to get from a report to the instruction that is at fault.

use core::fmt;

use super::Violation;
use crate::options::{GuardPlace, Profile, Settings};

/// The settings that tell more than a report does.
#[derive(Clone, Copy)]
pub(crate) struct NextStep {
    goal: Goal,
    /// Nothing if no one setting suits the bug, so that several must be tried.
    options: Option<&'static str>,
    /// The process would ignore them.
    is_locked: bool,
}

#[derive(Clone, Copy)]
enum Goal {
    Access,
    Origin,
}

impl NextStep {
    /// Nothing if the report tells all, or if the settings that would tell more are in force already.
    pub(crate) fn after(violation: &Violation, settings: &Settings, has_history: bool) -> Option<Self> {
        const TIGHT: &str = "guard_sample=1,guard_place=tight";
        const BEFORE: &str = "guard_sample=1,guard_place=before";
        const TRAP: &str = if cfg!(ravelin_without = "trap") { "guard_sample=1" } else { "profile=trap" };
        let step = |goal, options| Some(Self { goal, options, is_locked: settings.locked });
        let guard = |place, options| match settings.guards_all() && settings.guard_place == place {
            // Only the slack of a strict alignment lies between such a block and its guard.
            true if has_history => None,
            true => step(Goal::Origin, Some(TRAP)),
            false => step(Goal::Access, Some(options)),
        };
        // A fuzz target is replayed, and has no guards for every block.
        let is_fuzzed = settings.profile == Profile::Fuzz;
        match violation {
            Violation::Overflow { .. } if !is_fuzzed => guard(GuardPlace::Tight, TIGHT),
            Violation::Underflow { .. } if !is_fuzzed => guard(GuardPlace::Before, BEFORE),
            Violation::StrayWrite { .. } if !is_fuzzed && cfg!(target_os = "linux") => {
                step(Goal::Access, None)
            }
            _ if has_history || settings.traps_all() || violation.block().is_none() => None,
            Violation::WriteAfterFree { .. } if !is_fuzzed => step(Goal::Access, Some(TRAP)),
            Violation::WriteAfterFree { .. }
            | Violation::Overflow { .. }
            | Violation::Underflow { .. }
            | Violation::DoubleFree { .. }
            | Violation::Faulted(_) => step(Goal::Origin, Some(TRAP)),
            _ => None,
        }
    }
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
