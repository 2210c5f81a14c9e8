//! What sweeps have done, and the warning when one is not exact.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::mode::scan::{Gap, Outcome};
use crate::stats::Stats;
use crate::sys::os::process;

macro_rules! warning {
    ($reason:literal) => {
        concat!(
            "ravelin: warning: a sweep was inexact: ",
            $reason,
            "\n  memory that a dangling pointer leads to may be reused, as by default; `inexact_sweeps` counts these\n"
        )
    };
}

/// Written under the sweep's lock, and read at any time.
#[derive(Default)]
pub(super) struct Counters {
    sweeps: AtomicUsize,
    inexact_sweeps: AtomicUsize,
    longest_pause_us: AtomicUsize,
    pub(super) referenced_bytes: AtomicUsize,
}

impl Counters {
    pub(super) fn count_search(&self, outcome: Outcome) {
        self.longest_pause_us.fetch_max(outcome.pause_us, Relaxed);
        self.count(outcome.gap.map(|gap| match gap {
            Gap::RunningThread => warning!("a thread did not stop"),
            Gap::NoProc => warning!("/proc is out of reach, or no file can be opened"),
            Gap::UnreadMemory => warning!("some memory could not be read"),
        }));
    }

    pub(super) fn count_surrender(&self) {
        self.count(Some(warning!("the address space has run out")));
    }

    fn count(&self, warning: Option<&str>) {
        if let Some(warning) = warning
            && self.inexact_sweeps.fetch_add(1, Relaxed) == 0
        {
            process::write_stderr(warning.as_bytes());
        }
        self.sweeps.fetch_add(1, Relaxed);
    }

    pub(super) fn by_name(&self) -> [(&'static str, &AtomicUsize); 4] {
        [
            ("sweeps", &self.sweeps),
            ("inexact_sweeps", &self.inexact_sweeps),
            ("longest_pause_us", &self.longest_pause_us),
            ("referenced_bytes", &self.referenced_bytes),
        ]
    }

    pub(super) fn fill(&self, stats: &mut Stats) {
        [stats.sweeps, stats.inexact_sweeps, stats.longest_pause_us, stats.referenced_bytes] =
            self.by_name().map(|(_, counter)| counter.load(Relaxed));
    }
}
