//! The settings that are tried, each in one run.

use std::fs;

use crate::preload::InForce;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trial {
    Trap,
    After,
    Before,
    Tight,
}

impl Trial {
    /// `Tight` comes last, since only the others can confirm what it shows.
    pub const ALL: [Self; 4] = [Self::Trap, Self::After, Self::Before, Self::Tight];

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Trap => "freed blocks fault",
            Self::After => "a guard page after each block",
            Self::Before => "a guard page before each block",
            Self::Tight => "a guard page right after each block's last byte",
        }
    }

    /// What must be added to the user's own options, which are `in_force`.
    pub fn options(self, in_force: &InForce) -> String {
        let guards = |place: &str| {
            vec![
                ("guard_sample", "1".into()),
                ("guard_place", place.into()),
                ("guard_stock", most_guarded().to_string()),
            ]
        };
        let mut wanted: Vec<(&str, String)> = match self {
            Self::Trap => {
                [("profile", "trap"), ("guard_sample", "0"), ("guard_place", "either"), ("guard_stock", "0")]
                    .map(|(name, value)| (name, value.into()))
                    .into()
            }
            Self::After => guards("after"),
            Self::Before => guards("before"),
            Self::Tight => guards("tight"),
        };
        if self != Self::Trap && in_force.option("profile") == "fuzz" {
            wanted.push(("profile", "default".into()));
        }
        // Each of these would hide a bug, or does not go with the settings above.
        let common = [
            ("enabled", "on"),
            ("abort", "on"),
            ("canary", "on"),
            ("verify_at_exit", "on"),
            ("trap_sample", "0"),
            ("tagging", "off"),
            ("background", "off"),
        ];
        wanted.extend(common.map(|(name, value)| (name, value.into())));
        // A program that links Ravelin may have other options compiled in, which no probe can see.
        wanted.retain(|(name, value)| !in_force.is_certain || in_force.option(name) != value);
        if self == Self::Trap && in_force.option("check_kind") == "on" {
            wanted.push(("check_kind", "on".into()));
        }
        wanted.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
    }
}

/// A guarded block takes two mappings, and a quarter of those that the kernel allows is left to the program.
fn most_guarded() -> usize {
    let limit =
        fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
    (limit.unwrap_or(65530_usize) / 8 * 3).min(1 << 18)
}
