//! Options: compiled into the program, then taken from the configuration file, then from `RAVELIN_OPTIONS`.

#[cfg(not(ravelin_forwards))]
mod few;
mod honour;
mod number;
#[cfg(not(ravelin_forwards))]
mod parse;
mod path;
#[cfg(all(fuzzing, not(ravelin_forwards)))]
pub(crate) mod properties;
#[cfg(not(ravelin_forwards))]
mod replay;
#[cfg(not(ravelin_forwards))]
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod value;

use core::fmt::{self, Write};

#[cfg(not(ravelin_forwards))]
pub use parse::Origin;
pub use path::Escaped;
use path::PATH_ROWS;
pub(crate) use path::Path;
#[cfg(not(ravelin_forwards))]
pub(crate) use replay::Replay;
pub(crate) use table::Settings;
use table::{COUNT, Index, ROWS, defaults};
use value::Shown;
#[cfg(not(ravelin_forwards))]
pub(crate) use value::Size;

/// The C libraries' function that applies the configuration file. It returns whether it is in a shared library.
pub type LibraryHook = fn(&mut Options, &mut dyn Write) -> bool;

const USUAL_HEAP_SAMPLE: u64 = 512 << 10;

/// How reports are written.
///
/// ```
/// ravelin::configure!(ravelin::Options::new().log("syslog").log_format(ravelin::LogFormat::Json));
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// Several lines, for people.
    Text,
    /// One line, for programs.
    Json,
}

/// Whether Arm's memory tags are used, and when a wrong one faults.
///
/// ```
/// ravelin::configure!(ravelin::Options::new().tagging(ravelin::Tagging::Sync));
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tagging {
    /// Memory has no tags.
    Off,
    /// The thread faults when it next enters the kernel, and the report names no block.
    Async,
    /// The access itself faults.
    Sync,
}

/// Which end of a guarded sample touches its guard page.
///
/// ```
/// ravelin::configure!(ravelin::Options::new().guard_sample(1).guard_place(ravelin::GuardPlace::After));
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GuardPlace {
    /// One end or the other, by even chance.
    Either,
    /// The guard follows the block, as closely as its alignment allows.
    After,
    /// The guard comes before the block.
    Before,
    /// The guard follows the last byte, and the block has only the alignment that its size implies. A correct
    /// program may crash on that, so this is for debugging.
    Tight,
}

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
    /// Reuses no freed memory while a pointer to it remains.
    Sweep,
}

impl Profile {
    pub(crate) const ALL: [Self; 7] =
        [Self::Default, Self::Lean, Self::Strict, Self::Typed, Self::Trap, Self::Fuzz, Self::Sweep];
    const NAMES: [&str; 7] = ["default", "lean", "strict", "typed", "trap", "fuzz", "sweep"];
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
    paths: [Path; 2],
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
        Self { given: [None; COUNT], paths: Path::DEFAULTS }
    }

    fn chosen_profile(&self) -> Profile {
        value::FromRaw::from_raw(self.given[0].unwrap_or(0))
    }

    fn values(&self) -> [u64; COUNT] {
        let mut values = defaults(self.chosen_profile());
        for (value, given) in values.iter_mut().zip(&self.given) {
            *value = given.unwrap_or(*value);
        }
        values
    }

    pub(crate) fn resolve(&self) -> Settings {
        let mut values = self.values();
        if values[Index::heap_sample as usize] == 0 && !self.paths[path::HEAP_PROFILE].is("none") {
            values[Index::heap_sample as usize] = USUAL_HEAP_SAMPLE;
        }
        if values[Index::tagging as usize] != Tagging::Off as u64 {
            // No pointer has the tag of a free slot, so these would look for writes that cannot happen.
            for (option, value) in
                [(Index::neighbours, 0), (Index::scan_limit, 0), (Index::free_canary_from, 2 << 20)]
            {
                values[option as usize] = self.given[option as usize].unwrap_or(value);
            }
        }
        Settings::from_values(&values, self.paths)
    }

    /// Lets `change` set options, and then takes back whatever a lock from before forbids.
    fn amend(
        &mut self,
        locker: &str,
        out: &mut dyn Write,
        change: &mut dyn FnMut(&mut Self, &mut dyn Write),
    ) {
        let (floors, profile) = (self.values(), self.chosen_profile());
        change(self, out);
        if floors[Index::locked as usize] == 0 {
            return;
        }
        let (wanted, usual) = (self.values(), defaults(profile));
        for (index, row) in ROWS.iter().enumerate() {
            let mut value = wanted[index];
            if !(row.safer)(profile).permits(floors[index], value) {
                value = floors[index];
                let kept = Shown(row.kind, value);
                let _ = writeln!(out, "ravelin: {locker} locks its options: `{}` stays {kept}", row.name);
            }
            self.given[index] = (index == Index::profile as usize || value != usual[index]).then_some(value);
        }
    }

    /// Resolves these options with `text` from the environment on top.
    #[cfg(all(any(test, fuzzing), not(ravelin_forwards)))]
    fn overlay(mut self, text: &[u8], complaints: &mut dyn Write) -> Settings {
        self.amend("the program", complaints, &mut |options, out| options.parse(text, out));
        self.resolve()
    }
}

impl Settings {
    /// Splitting a huge page loses its memory tags on some kernels.
    pub(crate) fn allows_huge_pages(&self) -> bool {
        self.huge_pages && self.tagging == Tagging::Off
    }

    /// A slot's memory tag differs from its last only if no count of uses is left out.
    pub(crate) fn may_skip_counts(&self) -> bool {
        self.tagging == Tagging::Off
    }

    pub(crate) fn traps_all(&self) -> bool {
        self.profile == Profile::Trap
    }

    pub(crate) fn traps(&self) -> bool {
        self.traps_all() || self.trap_sample != 0
    }

    pub(crate) fn guards_samples(&self) -> bool {
        self.guard_sample != 0 && self.profile != Profile::Fuzz
    }

    /// One allocation in this many is a sample, for whichever home takes them.
    pub(crate) fn sample_rate(&self) -> usize {
        if self.guards_samples() { self.guard_sample } else { self.trap_sample }
    }

    /// Every allocation is a sample, and of any size.
    pub(crate) fn guards_all(&self) -> bool {
        self.guards_samples() && self.guard_sample == 1
    }

    /// Each costs up to a page and two mappings.
    pub(crate) fn guarded_at_once(&self) -> usize {
        if self.guard_stock == 0 { (8192 / self.guard_sample.max(1)).max(256) } else { self.guard_stock }
    }

    fn write_help(&self, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "ravelin: options in force (change them with RAVELIN_OPTIONS=name=value,name=value)")?;
        self.each(&mut |name, value, valid, help| writeln!(out, "  {name}={value}  ({valid})\n     {help}"))
    }

    /// Visits each option's name, value, valid values and meaning.
    pub(crate) fn each(&self, visit: &mut Visitor<'_>) -> fmt::Result {
        for (row, value) in ROWS.iter().zip(self.values()) {
            visit(row.name, &Shown(row.kind, value), &row.kind, row.help)?;
        }
        for (row, path) in PATH_ROWS.iter().zip([&self.log, &self.heap_profile]) {
            visit(row.name, path, row, row.help)?;
        }
        Ok(())
    }
}

type Visitor<'a> = dyn FnMut(&str, &dyn fmt::Display, &dyn fmt::Display, &str) -> fmt::Result + 'a;

/// Compiles [`Options`] into the program. Use it once, outside any function, in any module or crate.
///
/// A second use fails the build, with a duplicate symbol that ends in `configure_may_be_used_only_once`. In a
/// `staticlib`, write it beside `#[global_allocator]`: a C linker takes only the objects that something calls.
///
/// They apply from the first allocation on. `RAVELIN_OPTIONS` overrides them, unless they are
/// [`locked`](Options::locked).
///
/// If Rust's allocations do not reach Ravelin, the program gets a warning at start-up. One that uses Ravelin only for
/// pools or single collections says so with `configure!(not_global: OPTIONS)`.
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
    (not_global: $options:expr) => {
        // This makes the linker take the object from a library, though nothing there is called.
        #[used]
        static RAVELIN_COMPILED_OPTIONS: $crate::Options = $options;
        $crate::define_rust_options!(RAVELIN_COMPILED_OPTIONS);
    };
    ($options:expr) => {
        $crate::configure!(not_global: $options);
        $crate::check_at_start_up!();
    };
}
