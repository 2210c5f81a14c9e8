//! Runs one heap bug at every kind of size, on both paths and under every profile.

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

pub const SIGSEGV: i32 = 11;

pub const PROFILES: [&str; 4] = ["profile=default", "profile=lean", "profile=strict", "portable"];

/// A size and an alignment.
pub type Shape = (usize, usize);
pub const NARROW: Shape = (24, 16);
pub const WIDE: Shape = (1000, 16);
pub const PAGES: Shape = (5001, 16);
pub const SHARED: Shape = (100_003, 16);
pub const LARGE: Shape = (2_000_005, 16);
pub const ALIGNED: Shape = (200, 256);
pub const WIDE_ALIGNED: Shape = (1000, 64);
pub const LARGE_ALIGNED: Shape = (2_000_005, 256);

// In a message, the program's own output fills the braces, and `*` stands for any number.
pub const OVERFLOW: &str =
    "heap overflow: {block} was written past its end\n  first changed byte: offset {number}";
pub const UNDERFLOW: &str =
    "heap underflow: {block} was written before its start\n  first changed byte: offset {number}";
pub const WRITE_AFTER_FREE: &str =
    "write after free: {block} was written after it was freed\n  first changed byte: offset {number}";
pub const DOUBLE_FREE: &str = "double free: {block} was already freed";
pub const WRONG_SIZE: &str = "size mismatch: {block} was released as {number} bytes";
pub const WRONG_ALIGNMENT: &str = "alignment mismatch: {block} was released as aligned to {number}";

/// Asserts that the first report has these first lines.
#[track_caller]
pub fn assert_message(outcome: &Outcome, message: &str) {
    let facts: Vec<_> = outcome.stdout.split_whitespace().collect();
    let [address, size, number, ..] = facts[..] else { panic!("the bug was not reached: {outcome:#?}") };
    let expected = format!("ravelin: {message}\n")
        .replace("{block}", &format!("the {size}-byte block at {address}"))
        .replace("{address}", address)
        .replace("{number}", number);
    let rest = expected.split('*').try_fold(outcome.stderr.as_str(), |rest, literal| {
        rest.trim_start_matches(|c: char| c.is_ascii_hexdigit()).strip_prefix(literal)
    });
    assert!(rest.is_some(), "expected {expected:?}: {outcome:#?}");
}

pub fn count_reports(outcome: &Outcome) -> usize {
    outcome.stderr.lines().filter(|line| line.starts_with("ravelin: ")).count()
}

/// A case of a program in `tests/programs/security`, and the report that it must get.
#[derive(Clone, Copy)]
pub struct Bug {
    pub program: &'static str,
    pub case: &'static str,
    pub number: usize,
    pub message: &'static str,
    pub shapes: &'static [Shape],
    pub profiles: &'static [&'static str],
    pub options: &'static str,
    /// Options under which the bug goes unnoticed, which shows what catches it.
    pub missed_with: Option<&'static str>,
    /// The bug touches freed memory, which faults if the block was large.
    pub touches_freed: bool,
}

pub const fn bug(case: &'static str, message: &'static str) -> Bug {
    Bug {
        program: "bugs.c",
        case,
        number: 0,
        message,
        shapes: &[NARROW, WIDE, PAGES, SHARED, LARGE, ALIGNED, LARGE_ALIGNED],
        profiles: &PROFILES,
        options: "",
        missed_with: None,
        touches_freed: false,
    }
}

impl Bug {
    pub fn run(&self, (size, align): Shape, path: &str, options: &str) -> Outcome {
        let program = compile(&format!("tests/programs/security/{}", self.program), &["-w"]);
        let mut command = on_ravelin(program, &format!("{},{options}", self.options));
        let (size, align, number) = (size.to_string(), align.to_string(), self.number.to_string());
        run(command.args([self.case, &size, &align, path, &number]))
    }

    pub fn check(&self) {
        for &shape in self.shapes {
            for profile in self.profiles {
                for path in ["first", "warm"] {
                    let outcome = self.run(shape, path, profile);
                    if self.touches_freed && is_large(shape, profile) {
                        assert!(!outcome.stdout.is_empty(), "{outcome:#?}");
                        outcome.assert_signal(SIGSEGV);
                    } else {
                        assert_message(outcome.assert_report(""), self.message);
                    }
                }
            }
        }
        let (shape, profile) = (self.shapes[0], self.profiles[0]);
        let survivor = self.run(shape, "warm", &format!("{profile},abort=off"));
        assert_message(&survivor, self.message);
        assert!(survivor.status.success() && count_reports(&survivor) == 1, "{survivor:#?}");
        if let Some(options) = self.missed_with {
            self.run(shape, "warm", &format!("{profile},{options}")).assert_clean();
        }
    }
}

pub fn is_large((size, _): Shape, profile: &str) -> bool {
    size > if profile == "profile=strict" { 64 << 10 } else { 1 << 20 }
}

/// Makes a test of each row.
macro_rules! bugs {
    ($($test:ident: $bug:expr;)+) => {$(
        #[test]
        fn $test() {
            $bug.check();
        }
    )+};
}
pub(crate) use bugs;
