//! The first table of docs/threat-model.md, a test for each row, over many sizes, seeds and ways to make a block.

use std::ops::RangeInclusive;

use ravelin_test_support::{compile, on_library, root, run};

type Sizes = RangeInclusive<usize>;
const ANY: Sizes = 1..=3 << 20;
/// In a slot under every profile, even after a `realloc`.
const SLOTS: Sizes = 1..=60_000;
const LARGE: Sizes = (128 << 10) + 1..=3 << 20;
/// With and without a free canary, which goes by the size of the slot.
const WATCHED: Sizes = 4096..=60_000;
const SMALL: Sizes = 1..=2000;

const PROFILES: &[&str] = &["default", "lean", "strict", "sweep"];
const SWEEP: &[&str] = &["sweep"];
const NOT_LEAN: &[&str] = &["default", "strict"];
const NOT_STRICT: &[&str] = &["default", "lean"];

const SEEDS: usize = 4;

/// One case of `promises.c`.
#[derive(Clone)]
struct Bug {
    case: &'static str,
    sizes: Sizes,
    profiles: &'static [&'static str],
    library: &'static str,
    sizes_per_seed: usize,
}

fn bug(case: &'static str, sizes: Sizes, profiles: &'static [&'static str]) -> Bug {
    Bug { case, sizes, profiles, library: "libravelin.so", sizes_per_seed: 12 }
}

impl Bug {
    /// Both ends of the range, and between them an even spread of magnitudes that differs with the seed.
    fn sizes(&self, seed: usize) -> impl Iterator<Item = usize> {
        let (least, most) = (*self.sizes.start(), *self.sizes.end());
        let steps = self.sizes_per_seed * SEEDS - 1;
        (seed..=steps).step_by(SEEDS).map(move |step| {
            (least as f64 * (most as f64 / least as f64).powf(step as f64 / steps as f64)).round() as usize
        })
    }

    /// Each try must have one of the `endings`, as `MOMENT,ENDING`. Returns the share that had the first.
    #[track_caller]
    fn ends(&self, endings: &[&str]) -> f64 {
        let program = compile("tests/programs/security/promises.c", &["-w"]);
        let mut firsts = 0;
        for (index, profile) in self.profiles.iter().enumerate() {
            for round in 0..SEEDS {
                let seed = 1 + index * SEEDS + round;
                let mut command =
                    on_library(self.library, &program, &format!("profile={profile},seed={seed}"));
                command.args([self.case, &seed.to_string()]);
                let outcome = run(command.args(self.sizes(round).map(|size| size.to_string())));
                assert_eq!(
                    outcome.assert_clean().stdout.lines().count(),
                    self.sizes_per_seed,
                    "{outcome:#?}"
                );
                for line in outcome.stdout.lines() {
                    let ending = line.split_once(',').unwrap().1;
                    assert!(endings.contains(&ending), "{line} is none of {endings:?}: {outcome:#?}");
                    firsts += usize::from(ending == endings[0]);
                }
            }
        }
        assert!(firsts > 0, "{}: never {}", self.case, endings[0]);
        firsts as f64 / (self.profiles.len() * SEEDS * self.sizes_per_seed) as f64
    }
}

/// Makes a test of each row, named by the words that start it.
macro_rules! rows {
    ($($words:literal fn $test:ident() $body:block)+) => {
        const ROWS: &[&str] = &[$($words),+];
        $(#[test] fn $test() $body)+
    };
}

#[test]
fn every_row_has_its_test() {
    let page = std::fs::read_to_string(root().join("docs/threat-model.md")).unwrap();
    let table =
        page.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let rows: Vec<_> = table.skip(2).collect();
    assert_eq!(rows.len(), ROWS.len());
    for (row, words) in rows.iter().zip(ROWS) {
        assert!(row[2..].starts_with(words), "{row}");
    }
}

rows! {
    "interior or foreign free" fn a_pointer_that_starts_no_block() {
        bug("free_inside", ANY, PROFILES).ends(&["free,invalid free"]);
        bug("free_foreign", ANY, PROFILES).ends(&["free,invalid free"]);
    }

    "double free" fn a_double_free() {
        bug("free_twice", ANY, PROFILES).ends(&["free,double free"]);
        bug("free_twice_late", 1..=300_000, PROFILES).ends(&["free,taken", "free,double free", "free,invalid free"]);
        bug("free_twice_after_sweeps", ANY, SWEEP).ends(&["free,double free"]);
        // Two offsets, and at least sixteen. The limits are four standard deviations off.
        let sprayed = |size| Bug { sizes_per_seed: 50, ..bug("free_twice_after_a_spray", size..=size, &["default"]) };
        let share = sprayed(64).ends(&["free,taken", "free,invalid free"]);
        assert!((0.35..0.65).contains(&share), "{share}");
        let share = sprayed(1000).ends(&["free,invalid free", "free,taken"]);
        assert!(share > 0.86, "{share}");
    }

    "wrong size" fn a_wrong_size() {
        bug("wrong_size", ANY, PROFILES).ends(&["free,size mismatch"]);
    }

    "wrong kind" fn a_wrong_kind() {
        bug("wrong_kind", ANY, NOT_STRICT).ends(&["later,double free"]);
        bug("wrong_kind", ANY, &["strict"]).ends(&["free,kind mismatch"]);
    }

    "linear overflow" fn an_overflow() {
        bug("overflow", ANY, PROFILES).ends(&["free,heap overflow", "access,fault"]);
        let high_byte = Bug { sizes_per_seed: 100, ..bug("overflow_by_a_high_byte", SLOTS, &["default"]) };
        let share = high_byte.ends(&["free,heap overflow", "free,unnoticed"]);
        assert!(share > 1.0 - 4.0 / 128.0, "{share}");
    }

    "the same, on into a free slot" fn a_spill() {
        let endings = ["later,stray write", "later,write after free", "later,unnoticed", "access,fault"];
        // It goes unnoticed while no block is drawn there. A `realloc` may meet it in a block of its own.
        bug("spill", SLOTS, PROFILES).ends(&[&endings[..], &["later,heap overflow", "later,heap underflow"]].concat());
    }

    "underflow" fn an_underflow() {
        bug("underflow", ANY, PROFILES).ends(&["free,heap underflow", "access,fault"]);
    }

    "write that jumps" fn a_write_into_another_block() {
        bug("write_into_another_block", ANY, &["default"]).ends(&["free,unnoticed"]);
    }

    "write after free" fn a_write_after_free() {
        // The last bytes of a slot lie just before the next one's block.
        let endings = ["later,write after free", "later,heap underflow"];
        bug("write_freed", SLOTS, NOT_LEAN).ends(&endings);
        bug("write_freed", SMALL, &["lean"]).ends(&endings);
        bug("write_after_sweeps", SLOTS, SWEEP).ends(&endings);
        bug("write_freed_late", SLOTS, PROFILES).ends(&[
            "later,taken",
            "later,write after free",
            "later,heap overflow",
            "later,heap underflow",
        ]);
    }

    "write of zeroes after free" fn a_write_of_zeroes_after_free() {
        bug("zero_freed", 8..=*SMALL.end(), NOT_STRICT).ends(&["later,reused"]);
        bug("zero_freed", SMALL, SWEEP).ends(&["later,unnoticed"]);
        bug("zero_freed", WATCHED, PROFILES).ends(&["later,write after free"]);
        bug("zero_freed", SMALL, &["strict"]).ends(&["later,write after free"]);
        let share = bug("zero_a_freed_byte", WATCHED, PROFILES).ends(&["later,unnoticed", "canary,write after free"]);
        assert!(share > 0.97, "{share}");
    }

    "read after free" fn a_read_after_free() {
        bug("read_freed", SMALL, NOT_STRICT).ends(&["access,zeroes"]);
        bug("read_after_sweeps", SLOTS, SWEEP).ends(&["access,zeroes", "access,canary"]);
        bug("read_freed", WATCHED, PROFILES).ends(&["access,canary", "access,zeroes"]);
        bug("read_freed", SMALL, &["strict"]).ends(&["access,canary"]);
    }

    "any use of a freed large block" fn a_use_of_a_freed_large_block() {
        bug("read_after_sweeps", LARGE, SWEEP).ends(&["access,fault"]);
        bug("touch_freed", LARGE, PROFILES).ends(&["access,fault"]);
    }

    "any use of an empty block" fn a_use_of_an_empty_block() {
        bug("touch_empty", SMALL, PROFILES).ends(&["access,fault"]);
    }

    "read out of bounds" fn a_read_out_of_bounds() {
        bug("read_past_the_end", ANY, &["default"]).ends(&["free,unnoticed"]);
    }

    "`memcpy`" fn a_checked_copy() {
        Bug { library: "libravelin_checked.so", ..bug("copy", ANY, PROFILES) }.ends(&[
            "access,heap overflow",
            "access,heap over-read",
            "access,write after free",
            "access,read after free",
        ]);
    }

    "read of uninitialised memory" fn a_read_of_a_new_block() {
        bug("read_new", 1..=400_000, PROFILES).ends(&["before,zeroes"]);
    }

    "overflow from one field" fn an_overflow_within_a_block() {
        bug("overflow_a_field", ANY, &["default"]).ends(&["free,unnoticed"]);
    }
}
