//! Options that cannot take effect. Each gets a warning, and its default.

use core::fmt::Write;

use super::table::{Index, ROWS, defaults};
use super::value::Shown;
use super::{Options, Profile, path};

const HAS_SWEEP: bool = cfg!(not(ravelin_without = "sweep"));
const HAS_TRAP: bool = cfg!(not(ravelin_without = "trap"));
const HAS_TYPED: bool = cfg!(not(ravelin_without = "typed"));
const HAS_FUZZ: bool = cfg!(not(ravelin_without = "fuzz"));

const LEFT_OUT: &str = "this build leaves that mode out";
const NOT_UNDER_FUZZ: &str = "`profile=fuzz` has a heap of its own, which ignores it";

impl Options {
    /// Takes back every option that would do nothing. Only a shared library `can_disable`.
    pub(super) fn drop_unhonoured(&mut self, can_disable: bool, out: &mut dyn Write) {
        // In the table's order, so that each verdict sees the profile and the samples that are left.
        for (index, option) in Index::ALL.into_iter().enumerate() {
            let (row, profile) = (&ROWS[index], self.chosen_profile());
            let usual = match option {
                Index::profile => Profile::Default as u64,
                Index::explain_faults => 1,
                _ => defaults(profile)[index],
            };
            if let Some(value) = self.given[index].filter(|&value| value != usual)
                && let Some(reason) = self.obstacle(option, can_disable)
            {
                let value = Shown(row.kind, value);
                let _ = writeln!(out, "ravelin: warning: `{}={value}` has no effect: {reason}", row.name);
                self.given[index] = None;
            }
        }
        if self.chosen_profile() == Profile::Fuzz && !self.paths[path::HEAP_PROFILE].is("none") {
            let _ = writeln!(out, "ravelin: warning: `heap_profile` has no effect: {NOT_UNDER_FUZZ}");
            self.paths[path::HEAP_PROFILE] = path::Path::DEFAULTS[path::HEAP_PROFILE];
        }
    }

    /// Why an option cannot be changed.
    fn obstacle(&self, option: Index, can_disable: bool) -> Option<&'static str> {
        use Index::*;
        let chosen = self.chosen_profile();
        let is_on = |option: Index| self.given[option as usize].is_some_and(|value| value != 0);
        let traps = chosen == Profile::Trap || is_on(trap_sample);
        let sweeps = self.given[sweep_at as usize].map_or(chosen == Profile::Sweep, |share| share != 0);
        let (is_in_the_way, reason) = match option {
            profile => match chosen {
                Profile::Sweep => (!HAS_SWEEP, LEFT_OUT),
                Profile::Typed => (!HAS_TYPED, LEFT_OUT),
                Profile::Trap => (!HAS_TRAP, LEFT_OUT),
                Profile::Fuzz => (!HAS_FUZZ, LEFT_OUT),
                _ => return None,
            },
            sweep_at if !HAS_SWEEP => (true, LEFT_OUT),
            // These may be locked, so `sweep_at` must not displace them.
            sweep_at
                if chosen != Profile::Sweep
                    && [tagging, guard_sample, trap_sample].into_iter().any(is_on) =>
            {
                (true, "it cannot be combined with `tagging`, `guard_sample` or `trap_sample`")
            }
            sweep_at => (
                matches!(chosen, Profile::Typed | Profile::Trap | Profile::Fuzz),
                "it needs the profile `sweep`, `default`, `lean` or `strict`",
            ),
            tagging if sweeps => (true, "it cannot be combined with `sweep_at`"),
            guard_sample | trap_sample if sweeps => {
                (true, "samples are reused without a sweep, which `sweep_at` rules out")
            }
            tagging if matches!(chosen, Profile::Typed | Profile::Trap | Profile::Fuzz) => {
                (true, "it needs the profile `default`, `lean` or `strict`")
            }
            // Only the attempt tells whether the system allows it.
            #[cfg(not(ravelin_forwards))]
            tagging => {
                return crate::sys::os::tagging::turn_on(
                    self.given[tagging as usize] == Some(super::Tagging::Sync as u64),
                )
                .err();
            }
            huge_pages if is_on(huge_pages) && is_on(tagging) => (true, "`tagging` needs small pages"),
            trap_sample if !HAS_TRAP => (true, LEFT_OUT),
            trap_sample if chosen == Profile::Trap => (true, "`profile=trap` traps every block"),
            trap_sample if is_on(guard_sample) && chosen != Profile::Fuzz => {
                (true, "`guard_sample` takes the samples")
            }
            guard_stock | guard_place if !is_on(guard_sample) && chosen != Profile::Fuzz => {
                (true, "it needs `guard_sample`")
            }
            trap_memory | trap_mappings => (!traps, "it needs `profile=trap` or `trap_sample`"),
            explain_faults => {
                (traps || is_on(guard_sample), "a fault is how a trapped or guarded block is caught")
            }
            context_depth | context_limit | small_pool_blocks => {
                (chosen != Profile::Typed, "it needs `profile=typed`")
            }
            buckets if chosen == Profile::Typed => (true, "`profile=typed` keeps every call site apart"),
            fuzz_leaks | fuzz_fill => (chosen != Profile::Fuzz, "it needs `profile=fuzz`"),
            enabled => (!can_disable, "only the shared libraries can hand a program to glibc"),
            guard_sample | quarantine | check_size | check_kind | abort | verify_at_exit | memory_limit
            | report_limit | madvise | guard_markers | guard_mappings | portable | seed | locked | help
            | log_format => {
                return None;
            }
            _ => (chosen == Profile::Fuzz, NOT_UNDER_FUZZ),
        };
        is_in_the_way.then_some(reason)
    }
}
