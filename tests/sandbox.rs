//! Under seccomp filters that kill on any call they do not expect.

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

const PRODUCTION_PROFILES: [&str; 4] = ["profile=default", "profile=lean", "profile=strict", "profile=typed"];

fn confined(case: &str, options: &str) -> Outcome {
    run(on_ravelin(compile("tests/programs/compat/sandbox.c", &[]), options).arg(case))
}

#[test]
fn production_profiles_make_only_the_calls_of_glibcs_malloc() {
    for profile in PRODUCTION_PROFILES {
        confined("makes_only_glibcs_calls", profile).assert_clean();
    }
}

#[test]
fn madvise_can_be_switched_off() {
    for case in ["makes_no_madvise", "starts_without_madvise"] {
        confined(case, "").assert_signal(libc::SIGSYS);
        for profile in PRODUCTION_PROFILES {
            confined(case, &format!("{profile},madvise=off")).assert_clean();
        }
    }
}
