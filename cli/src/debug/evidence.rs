//! Weighs what the runs have shown.

use std::process::ExitStatus;

use super::trial::Trial;
use crate::logs::report::Report;
use crate::sys::signals;

/// How much a report tells, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    /// A read past a block's end, within the padding that it has under any other setting.
    Unconfirmed,
    Afterwards,
    AfterwardsWithOrigin,
    /// The stack is that of the bad call or access, which may itself be the result of earlier damage.
    Culprit,
    CulpritWithOrigin,
}

impl Worth {
    pub fn of(report: &Report) -> Self {
        match (report.is_bystander, report.has_origin()) {
            (true, false) => Self::Afterwards,
            (true, true) => Self::AfterwardsWithOrigin,
            (false, false) => Self::Culprit,
            (false, true) => Self::CulpritWithOrigin,
        }
    }
}

pub struct Find {
    pub report: Report,
    pub worth: Worth,
    pub trial: Trial,
}

#[derive(Default)]
pub struct Evidence {
    pub best: Option<Find>,
    /// A run with the usual alignment crashed, and left no report.
    pub has_crashed: bool,
    earlier: Vec<Report>,
    last_status: Option<ExitStatus>,
}

impl Evidence {
    /// Takes in one run, and returns what to say about it.
    pub fn add(&mut self, trial: Trial, status: ExitStatus, reports: Vec<Report>) -> String {
        const NO_BUG: &str =
            "that is not counted as a heap bug, since correct code may rely on the usual alignment";
        let (is_tight, ending) = (trial == Trial::Tight, signals::describe(status));
        let is_as_before = self.last_status.replace(status) == Some(status);
        // The first of equals is the earliest.
        let Some(report) = reports.into_iter().rev().max_by_key(Worth::of) else {
            if is_tight && !is_as_before && !status.success() {
                return format!("the program {ending} under the tight alignment alone\n  {NO_BUG}");
            }
            self.has_crashed |= !is_tight && signals::is_crash(status);
            return format!("no report; the program {ending}");
        };
        // With the usual alignment, a write past the end would have broken the canary. A read leaves no mark.
        let is_confirmed = !is_tight || self.earlier.iter().any(|earlier| earlier.is_like(&report));
        let worth = match is_confirmed {
            true => Worth::of(&report),
            false if report.bug == "heap over-read" => Worth::Unconfirmed,
            false => return format!("the program was stopped under the tight alignment alone\n  {NO_BUG}"),
        };
        self.earlier.push(report.clone());
        let words = match worth {
            Worth::Unconfirmed => "stopped at a read that is harmless with the usual alignment".into(),
            Worth::Afterwards | Worth::AfterwardsWithOrigin => {
                format!("{}, noticed only afterwards", report.bug)
            }
            Worth::Culprit | Worth::CulpritWithOrigin => format!("stopped at the {}", report.bug),
        };
        if self.best.as_ref().is_none_or(|best| worth > best.worth) {
            self.best = Some(Find { report, worth, trial });
        }
        words
    }

    /// Whether no further run could tell more.
    pub fn is_complete(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.worth == Worth::CulpritWithOrigin)
    }
}
