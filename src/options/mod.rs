//! Options: compiled into the program, then taken from `RAVELIN_OPTIONS`.

mod parse;
#[cfg(fuzzing)]
pub(crate) mod properties;
mod table;
#[cfg(test)]
mod tests;
mod value;

use core::fmt::{self, Write};

pub(crate) use table::Settings;
use table::{COUNT, ROWS, defaults};
use value::Shown;

use crate::sys::os::{link, process};

/// A named row of option values.
///
/// ```
/// ravelin::configure!(ravelin::Options::new().profile(ravelin::Profile::Lean));
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// For production.
    Default,
    /// For tight memory and many threads.
    Lean,
    /// For exposed parsers and staging.
    Strict,
    /// Reuses a slot only within its allocation context.
    Typed,
    /// Makes any use after free fault at the instruction.
    Trap,
    /// For fuzz harnesses.
    Fuzz,
}

impl Profile {
    pub(crate) const ALL: [Self; 6] =
        [Self::Default, Self::Lean, Self::Strict, Self::Typed, Self::Trap, Self::Fuzz];
    const NAMES: [&str; 6] = ["default", "lean", "strict", "typed", "trap", "fuzz"];
}

/// Options to compile into a program with [`configure!`](crate::configure).
///
/// Each method sets the option of its name, and an option that is not set follows the profile. In
/// `const` code a value out of range fails the build:
///
/// ```compile_fail
/// ravelin::configure!(ravelin::Options::new().guard_rate(101));
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Options {
    given: [Option<u64>; COUNT],
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// The default profile, with nothing changed.
    ///
    /// ```
    /// const OPTIONS: ravelin::Options = ravelin::Options::new().delay(64);
    /// ```
    #[must_use]
    pub const fn new() -> Self {
        Self { given: [None; COUNT] }
    }

    pub(crate) fn resolve(&self) -> Settings {
        let mut values = defaults(self.chosen_profile());
        for (value, given) in values.iter_mut().zip(self.given) {
            *value = given.unwrap_or(*value);
        }
        Settings::from_values(&values)
    }

    /// Resolves these options with `text` from the environment on top.
    fn overlay(mut self, text: &[u8], complaints: &mut dyn Write) -> Settings {
        let compiled = self.resolve();
        self.parse(text, complaints);
        if !compiled.locked {
            return self.resolve();
        }
        let mut values = self.resolve().values();
        for ((row, value), floor) in ROWS.iter().zip(&mut values).zip(compiled.values()) {
            if !(row.safer)(compiled.profile).permits(floor, *value) {
                *value = floor;
                let kept = Shown(row.kind, floor);
                let _ = writeln!(
                    complaints,
                    "ravelin: the program locks its options: `{}` stays {kept}",
                    row.name
                );
            }
        }
        Settings::from_values(&values)
    }
}

impl Settings {
    /// The options that this process has compiled in and has in its environment.
    pub(crate) fn of_process(out: &mut dyn Write) -> Self {
        // SAFETY: `configure!` names a static of this type, or else the address is zero.
        let mut options =
            unsafe { (link::rust_options() as *const Options).as_ref() }.copied().unwrap_or_default();
        options.parse(link::c_options().unwrap_or_default(), out);
        let settings =
            options.overlay(process::trusted_variable(b"RAVELIN_OPTIONS").unwrap_or_default(), out);
        if settings.help {
            let _ = settings.write_help(out);
        }
        settings
    }

    pub(crate) fn traps_all(&self) -> bool {
        self.profile == Profile::Trap
    }

    pub(crate) fn traps(&self) -> bool {
        self.traps_all() || self.trap_sample != 0
    }

    fn write_help(&self, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "ravelin: options in force (change them with RAVELIN_OPTIONS=name=value,name=value)")?;
        ROWS.iter().zip(self.values()).try_for_each(|(row, value)| {
            writeln!(out, "  {}={}  ({})\n     {}", row.name, Shown(row.kind, value), row.kind, row.help)
        })
    }
}

/// Compiles [`Options`] into the program. Use it once, outside any function.
///
/// They apply from the first allocation on. `RAVELIN_OPTIONS` overrides them, unless they are
/// [`locked`](Options::locked).
///
/// ```
/// use ravelin::{Options, Profile, Ravelin};
///
/// #[global_allocator]
/// static ALLOCATOR: Ravelin = Ravelin;
///
/// ravelin::configure!(Options::new().profile(Profile::Strict).memory_limit(64 << 20).locked(true));
///
/// fn main() {
///     assert!(Vec::<u8>::new().try_reserve(128 << 20).is_err());
/// }
/// ```
#[macro_export]
macro_rules! configure {
    ($options:expr) => {
        static RAVELIN_COMPILED_OPTIONS: $crate::Options = $options;
        $crate::define_rust_options!(RAVELIN_COMPILED_OPTIONS);
    };
}
